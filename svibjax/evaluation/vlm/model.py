"""The interface through which `ask` calls a model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.types import Document

_MOST_SAMPLES, _HOTTEST, _LONGEST_SYSTEM = 256, 2, 2**16


@dataclasses.dataclass(frozen=True)
class Prompting:
    """How questions are put to a model and how its replies are decoded. `ask` describes each setting."""

    system: str | None = None
    reasoning: bool = False
    temperature: float = 0
    samples: int = 1
    video: bool = False
    constrained: bool = False

    @staticmethod
    def checked(
        system: str | None, reasoning: bool, temperature: float | None, samples: int, video: bool, constrained: bool
    ) -> "Prompting":
        """Check the arguments of `ask`. The temperature is by default 0 for one sample, and 1 for several."""
        samples = check_integer("samples", samples, 1, _MOST_SAMPLES)
        temperature = int(samples > 1) if temperature is None else temperature
        if not (isinstance(temperature, int | float) and 0 <= temperature <= _HOTTEST):
            raise SvibjaxError(f"temperature is {temperature!r}; give a number from 0 to {_HOTTEST}.")
        if samples > 1 and not temperature:
            raise SvibjaxError("At temperature 0 all samples are alike; raise --temperature, or leave --samples out.")
        if system is not None and not (isinstance(system, str) and len(system) <= _LONGEST_SYSTEM):
            raise SvibjaxError(f"system is {system!r:.40}; give a text of up to {_LONGEST_SYSTEM:,} characters.")
        return Prompting(system or None, bool(reasoning), temperature, samples, bool(video), bool(constrained))


class Query(NamedTuple):
    """One question as a model gets it.

    Attributes:
        prompt: The question, its options and how to reply.
        images: Its pictures, as PNG or JPEG files.
        choices: The replies that it allows: the options' letters, or "true" and "false".
    """

    prompt: str
    images: Sequence[bytes]
    choices: Sequence[str]


class Reply(NamedTuple):
    """A model's response to one question.

    Attributes:
        text: The reply, or None if the request failed.
        finish_reason: Why the model stopped, such as "stop", or "length" if it ran out of tokens.
        error: Why the request failed.
        decoding: The settings that the reply was decoded with, such as the temperature, under the model's own names.
    """

    text: str | None
    finish_reason: str | None = None
    error: str | None = None
    decoding: Document | None = None


Model = Callable[[Query], Reply]
"""Replies to one question.

A failure of one request is returned as a `Reply`. A failure that would affect every question, such as a wrong key, is
raised as a `SvibjaxError`.
"""
