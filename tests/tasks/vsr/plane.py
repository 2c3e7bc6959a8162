"""Convex polygons as complex numbers, anticlockwise along the last axis. For the checker; plain NumPy."""

import cmath
import math

import numpy as np

NEXT = [1, 2, 3, 0]


def cross(a, b):
    return (a.conjugate() * b).imag


def degrees_between(a, b):
    return abs(math.degrees(cmath.phase(a / b)))


def degrees_between_lines(a, b):
    return min(degrees_between(a, b), degrees_between(a, -b))


def rectangles(centers, sizes, forward):
    x, y = sizes[..., :1] / 2, sizes[..., 1:2] / 2
    return np.asarray(centers)[..., None] + forward * (x * [1, -1, -1, 1] + 1j * y * [1, 1, -1, -1])


def outside_by(polygons, points):
    """How far each point [..., K] lies beyond each side: [..., side, K]."""
    sides = np.roll(polygons, -1, axis=-1) - polygons
    return cross(points[..., None, :] - polygons[..., None], (sides / abs(sides))[..., None])


def holds(polygons, point):
    return (outside_by(polygons, np.array([point])) <= 0).all(axis=(-2, -1))


def to_outline(polygons, points):
    sides, offsets = (np.roll(polygons, -1, axis=-1) - polygons)[..., None], points[..., None, :] - polygons[..., None]
    return abs(offsets - sides * np.clip((offsets / sides).real, 0, 1)).min(axis=(-2, -1))


def overlap_depth(first, second):
    """Negative if they are apart."""
    return -np.maximum(*(outside_by(a, b).min(axis=-1).max(axis=-1) for a, b in ((first, second), (second, first))))


def gap(first, second):
    return np.where(
        overlap_depth(first, second) > 0, 0, np.minimum(to_outline(first, second), to_outline(second, first))
    )


def area(points):
    return sum(cross(a, b) for a, b in zip(points, [*points[1:], *points[:1]], strict=True)) / 2


def shared_area(first, second):
    points = first.tolist()
    for start, end in zip(second.tolist(), second[NEXT].tolist(), strict=True):
        kept = []
        for a, b in zip(points, points[1:] + points[:1], strict=True):
            here, there = cross(end - start, a - start), cross(end - start, b - start)
            kept += [a] * (here >= 0) + ([a + (b - a) * here / (here - there)] if here * there < 0 else [])
        points = kept
    return area(points)


def degrees_filled(polygons, eye):
    """Of the whole degrees of bearing from `eye`, how many meet a polygon."""
    middles = polygons.mean(axis=1, keepdims=True) - eye
    spread = np.angle((polygons - eye) / middles)
    rays = np.angle(np.exp(1j * np.radians(np.arange(360))) / middles)
    return ((spread.min(axis=1, keepdims=True) <= rays) & (rays <= spread.max(axis=1, keepdims=True))).any(axis=0).sum()
