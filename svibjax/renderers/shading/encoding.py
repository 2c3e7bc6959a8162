"""Tone curves and quantisation, which turn linear light into the pixels of an image."""

import functools
from collections.abc import Callable

import numpy as np

from svibjax.kernels import ops
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, clamp, larger, nearest_integer, positive, smaller


def _terms(curve: Callable[[np.ndarray], np.ndarray], degree: int, darkest: float, brightest: float) -> list[float]:
    """Fit a polynomial to a curve that takes the fourth root of the light. The highest term comes first."""
    fitted = np.polynomial.Chebyshev.interpolate(curve, degree, (darkest**0.25, brightest**0.25))
    return fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


_SRGB_KNEE = 0.0031308
# sRGB's power curve as a polynomial in the fourth root. Its error is under 0.001 of an 8-bit level.
_SRGB_TERMS = _terms(lambda root: 1.055 * root ** (4 / 2.4) - 0.055, 6, _SRGB_KNEE, 1)
_FILMIC_TOP = 16.0  # where the polynomial for the filmic curve ends, at level 253


def _at_fourth_root(terms: list[float], light: Scalar) -> Scalar:
    root = ops.sqrt(ops.sqrt(light))
    return functools.reduce(lambda total, term: total * root + term, terms)


def _srgb(light: Scalar) -> Scalar:
    """Encode linear light as sRGB, clipped to the range from 0 to 1."""
    curve = _at_fourth_root(_SRGB_TERMS, clamp(light, _SRGB_KNEE, 1.0))
    return smaller(smaller(curve, 1.0), 12.92 * larger(light, 0.0))


def decode_srgb(shown: np.ndarray) -> np.ndarray:
    """Convert sRGB values from 0 to 1 to linear light."""
    return np.where(shown > 0.04045, ((shown + 0.055) / 1.055) ** 2.4, shown / 12.92).astype(np.float32)


def _s_curve(exposure: Scalar, exp: Callable[[Scalar], Scalar]) -> Scalar:
    return 1.0 / (1.0 + exp(0.009 - exposure * (0.781 + exposure * (0.029 + exposure * 0.0063))))


def _filmic(light: Scalar) -> Scalar:
    """An S-curve in log exposure, within 3 levels of 255 of Blender's Filmic. It maps 0.18 to 0.5, and 1 to 0.81."""
    return _s_curve(ops.log(clamp(light, 1e-5, 100.0) * (1 / 0.18)), ops.exp)


_FILMIC_TERMS = _terms(lambda root: _s_curve(np.log(root**4 / 0.18), np.exp), 8, 1e-5, _FILMIC_TOP)


def _fast_filmic(light: Scalar) -> Scalar:
    """`_filmic` as a polynomial, which is within 0.2 of an 8-bit level of it up to `_FILMIC_TOP`."""
    return positive(_at_fourth_root(_FILMIC_TERMS, clamp(light, 1e-5, _FILMIC_TOP)))


TONE_CURVES: dict[str, Callable[[Scalar], Scalar]] = {
    "srgb": _srgb,
    "filmic": _filmic,
    "fast-filmic": _fast_filmic,
    "linear": lambda light: light,
}


def levels(color: Vec) -> list[Scalar]:
    """Quantise a colour from 0 to 1 to three integers from 0 to 255."""
    return [nearest_integer(clamp(channel, 0.0, 1.0) * 255) for channel in color]
