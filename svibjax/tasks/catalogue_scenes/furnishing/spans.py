"""Boxes that lie along the axes of a place's frame, and the tests on them, for shaders."""

import functools
from typing import NamedTuple

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, away_from_zero, larger, smaller


class Span(NamedTuple):
    """A box along the axes, as its centre and half sides. One of size zero is padding, which nothing meets."""

    center: Vec
    half: Vec

    @staticmethod
    def between(low: Vec, high: Vec) -> "Span":
        return Span((low + high) * 0.5, (high - low) * 0.5)

    @property
    def low(self) -> Vec:
        return self.center - self.half

    @property
    def high(self) -> Vec:
        return self.center + self.half

    @property
    def core(self) -> "Span":
        """The part of an object's box that nothing may hide: the upper 55% of its middle half."""
        return Span(self.center + self.half * Vec(0.0, 0.0, 0.45), self.half * Vec(0.5, 0.5, 0.55))

    @property
    def spaced(self) -> "Span":
        """An object's box, widened by a gap that shows that the furniture does not touch it."""
        return Span(self.center, self.half + 0.2 * smaller(self.half.x, self.half.y))

    def gap_to(self, point: Vec) -> Scalar:
        """How far a point is outside the box, along the axis on which that is farthest."""
        return functools.reduce(larger, (point - self.center).map(abs) - self.half)

    def overlaps(self, other: "Span") -> Scalar:
        return (Span(self.center, self.half + other.half).gap_to(other.center) < 0) & (other.half.x > 0)

    def hides(self, other: "Span", eye: Vec) -> Scalar:
        """Whether this box hides any of another from the point `eye`.

        The lines of sight fill the other box as it is shrunk towards the eye by each factor from 0 to 1. Each face of
        this box bounds the factors at which the two overlap.
        """
        first, last = 0.0, 1.0
        for side in (1.0, -1.0):
            rooms, speeds = (self.center - eye) * side + self.half, (other.center - eye) * side - other.half
            for room, speed in zip(rooms, speeds, strict=True):
                limit = room / away_from_zero(speed, 1e-9)
                first = ops.where(speed < 0, larger(first, limit), first)
                last = ops.where(speed < 0, last, smaller(last, limit))
        return (first < last) & (other.half.x > 0)
