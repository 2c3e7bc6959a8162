"""The two foils with which each clip is scored, so that no single frame earns a point.

A *foil* is a clip's own frames, reordered so that the motion turns back halfway. It shows no sense. One foil keeps the
clip's first half in place, and the other its second half. So whichever frame a model reads, one foil has that same
frame in that same place, and the model cannot score the clip's sense higher on the clip than on that foil.
"""

from collections.abc import Collection, Mapping, Sequence

import jax.numpy as jnp
import numpy as np

from svibjax.core.types import Tensor


def foils_of(clips: Mapping[str, Tensor], timed: Collection[str]) -> list[dict[str, Tensor]]:
    """The two foils of a batch. The fields named in `timed` have their frames along axis 1.

    A still is left as it is, if the batch has the field `frame_valid` to tell it from a clip.
    """

    def turned_back(name: str, pick: np.ufunc) -> Tensor:
        field, places = clips[name], np.arange(clips[name].shape[1])
        if "frame_valid" not in clips:
            return field[:, pick(places, places[::-1])]
        is_clip = jnp.expand_dims(clips["frame_valid"][:, -1], range(1, field.ndim))
        return jnp.where(is_clip, field[:, pick(places, places[::-1])], field)

    return [
        {name: turned_back(name, pick) if name in timed else clips[name] for name in clips}
        for pick in (np.minimum, np.maximum)
    ]


def beats_foils(labels: np.ndarray, scores: np.ndarray, on_foils: Sequence[np.ndarray]) -> np.ndarray:
    """[N]: whether each clip's label has a higher score, in `scores` [N, classes], than it has on every foil."""
    rows = np.arange(len(labels))
    return np.all([scores[rows, labels] > each[rows, labels] for each in on_foils], axis=0)
