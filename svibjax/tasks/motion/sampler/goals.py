"""The goal that a question's clips must meet."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.tasks.motion.vocabulary import FLIGHT, FORMS_IN_AIR, GROUP_BITS, OPTION_COUNTS, SHIFT


class Goal(NamedTuple):
    """What a question's clip must show, whatever its answer is.

    Attributes:
        form: The type of question and the options that it offers, as `vocabulary` numbers them.
        group: How much the camera and the objects move, as an index of `GROUPS`.
        window: [2]: the first and the last of the nine frames that the question is about.
    """

    form: Array
    group: Array
    window: Array

    @property
    def question(self) -> Array:
        """The type of question, as an index of `QUESTIONS`."""
        return jnp.where(self.form == FLIGHT, SHIFT, self.form)

    @property
    def option_count(self) -> Array:
        return jnp.asarray(OPTION_COUNTS)[self.form]

    @property
    def is_in_air(self) -> Array:
        """Whether the actors fly."""
        return (self.form == FORMS_IN_AIR).any()

    @property
    def is_busy(self) -> Array:
        """Whether the group asks for much motion of the two moving objects in the image."""
        return self.group & GROUP_BITS[2] > 0
