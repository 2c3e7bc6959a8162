"""The interface through which `ask` calls a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from svibjax.core.types import Document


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


Model = Callable[[str, Sequence[bytes]], Reply]
"""Replies to a prompt and its images, which are PNG or JPEG files.

A failure of one request is returned as a `Reply`. A failure that would affect every question, such as a wrong key, is
raised as a `SvibjaxError`.
"""
