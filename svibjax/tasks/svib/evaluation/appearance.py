"""Compare one predicted image with rendered candidates, for the search in `factor_reading`.

A *candidate* is a rendering of one guess at the factors that the image shows, and its *rivals* are renderings of other
guesses. A *stencil* is a stack of renderings for finite differences: the candidate, then the candidate with each object
coordinate in turn raised by `PROBE`, and then with each lowered. A *lens* is a correction that is applied to each
rendering before comparing: a shift to the right and a shift down, in pixels, and the variance of a blur, from 0 to 1.

Renderings are uint8 [H, W, 3]. O is the number of objects.
"""

from collections.abc import Iterator

import numpy as np

from svibjax.tasks.svib.evaluation.filters import BLUR_REACH, gaussian_means, shift_and_blur

# Two pictures whose mean squared difference is below this look the same, as when the object that differs is hidden.
SAME_PICTURE = 2e-5
PROBE = 0.5  # pixels by which an object is moved each way, for finite differences

_LENS_PROBES = np.array([PROBE, PROBE, 0.1], np.float32)
_HEAVY_BLUR = 2.0  # pixels
_POOL_CELLS, _POOL_SIGMA = 32, 1.25  # the pooling cells along a side, and each Gaussian's width in cells
_CONTRAST_WEIGHT, _CONTRAST_FLOOR = 1.4, 0.05  # contrast below `_CONTRAST_FLOOR` counts as a model's noise
_DAMPING = 1e-3
_PIXELS_AT_ONCE = 2**16  # so few that their intermediate results stay in the processor's cache


def _planes(pictures: np.ndarray) -> np.ndarray:
    """Convert pictures [..., H, W, 3], uint8 or from 0 to 1, to float32 [..., 3, H, W] from 0 to 1."""
    planes = pictures.swapaxes(-1, -2).swapaxes(-2, -3).astype(np.float32, order="C")
    return np.multiply(planes, np.float32(1 / 255), out=planes) if pictures.dtype == np.uint8 else planes


def _spans(flags: np.ndarray, channels: int = 1) -> list[slice]:
    """For each row of flags, the pixels from the first that is set to the last, and those that a blur reaches."""
    firsts = (flags.argmax(axis=1) // channels - BLUR_REACH).clip(0)
    ends = ((flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1)) // channels + 1 + BLUR_REACH) * flags.any(axis=1)
    return list(map(slice, firsts.tolist(), ends.tolist()))


def _mean_product(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second)) / first.size


class Subject:
    """The image that is being read.

    Args:
        image: [H, W, 3], uint8 or from 0 to 1.
        is_lit: True for a 3D scene.
    """

    def __init__(self, image: np.ndarray, is_lit: bool) -> None:
        self._image, self._is_lit, self._size = _planes(image), is_lit, image.shape[:2]
        self._features = self._appearance(self._image)

    def _appearance(self, planes: np.ndarray) -> np.ndarray:
        """The features by which images are compared: the pixels in 2D, and pooled colour and contrast in 3D.

        No two renderers put the highlights on metal at the same pixels. Compared pixel by pixel, a metal object would
        often match a rubber candidate best.
        """
        if not self._is_lit:
            return planes
        # Neighbours are subtracted in the flat array, which is quicker, and the last row and column are then cleared.
        flat, width, down, across = planes.ravel(), self._size[1], np.empty_like(planes), np.empty_like(planes)
        np.subtract(flat[width:], flat[:-width], out=down.ravel()[:-width])
        np.subtract(flat[1:], flat[:-1], out=across.ravel()[:-1])
        down[..., -1, :] = across[..., -1] = 0
        contrast = np.square(down, out=down)
        contrast += np.square(across, out=across)
        contrast += np.float32(_CONTRAST_FLOOR**2)
        rows, columns = (
            gaussian_means(side, min(side, _POOL_CELLS), _POOL_SIGMA * max(side / _POOL_CELLS, 1))
            for side in self._size
        )
        pooled = [rows.down(planes), np.float32(_CONTRAST_WEIGHT) * rows.down(np.sqrt(contrast, out=contrast))]
        return columns.across(np.concatenate(pooled, axis=-3))

    def _through_lens(self, pictures: np.ndarray, lens: np.ndarray) -> np.ndarray:
        """Apply a lens to renderings. Only a 3D picture is shifted, because there the ground can move too."""
        right, down = lens[:2].tolist() if self._is_lit else (0, 0)
        planes, (height, width), variance = _planes(pictures), self._size, float(lens[2])
        if down or variance:
            planes = shift_and_blur(height, down, variance).down(planes)
        return shift_and_blur(width, right, variance).across(planes) if right or variance else planes

    def _lines(
        self, pictures: np.ndarray, lens: np.ndarray, candidate: np.ndarray, origin: np.ndarray
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield the features of each rendering seen through a lens, minus the `candidate`'s, which are `origin`.

        Each result is the rows and the columns outside which that difference is zero, and its values inside them.
        """
        if self._is_lit:
            size = max(1, _PIXELS_AT_ONCE // self._image[0].size)
            for start in range(0, len(pictures), size):
                for line in self._appearance(self._through_lens(pictures[start : start + size], lens)) - origin:
                    yield slice(None), slice(None), line
            return
        # In 2D the features are linear in the pixels, and a picture differs from the candidate only around one sprite.
        differs = (pictures != candidate).reshape(len(pictures), len(candidate), candidate[0].size)
        spans = _spans(differs.any(axis=2)), _spans(differs.any(axis=1), 3)
        down, across = (shift_and_blur(side, 0, float(lens[2])) for side in self._size)
        shown = _planes(candidate)
        for picture, rows, columns in zip(pictures, *spans, strict=True):
            line = _planes(picture[rows, columns])
            line -= shown[:, rows, columns]
            yield rows, columns, down.part(rows) @ line @ across.part(columns).T if lens[2] else line

    def looks_like(self, picture: np.ndarray) -> bool:
        """Whether a rendering looks the same as the image, by the measure that `compare` applies to a rival."""
        difference = self._appearance(_planes(picture)) - self._features
        return _mean_product(difference, difference) <= SAME_PICTURE

    def _linearised(self, stencil: np.ndarray, lens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Linearise the candidate's features in the objects' positions and the lens, by central differences.

        Returns:
            The candidate's features, and a stack of 2 O + 4 arrays of their shape: the derivatives, and then the
                error, which is the image's features minus the candidate's.
        """
        origin, count = self._appearance(self._through_lens(stencil[0], lens)), len(stencil) // 2
        vectors = np.zeros((count + 4, *origin.shape), np.float32)
        for number, (rows, columns, line) in enumerate(self._lines(stencil[1:], lens, stencil[0], origin)):
            vectors[number % count, :, rows, columns] += line * ((1 if number < count else -1) / (2 * PROBE))
        for axis in range(0 if self._is_lit else 2, 3):
            probe = np.diag(_LENS_PROBES)[axis]
            above, below = (self._appearance(self._through_lens(stencil[0], lens + sign * probe)) for sign in (1, -1))
            np.multiply(above - below, 0.5 / probe[axis], out=vectors[count + axis])
        np.subtract(self._features, origin, out=vectors[-1])
        return origin, vectors

    def compare(
        self, stencil: np.ndarray, lens: np.ndarray, rivals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Find how to align the candidate with the image, and measure the line in feature space to each of N `rivals`.

        As in tangent distance, the lengths and products leave out whatever moving or blurring could make up for. All
        are means over the features.

        Returns:
            One Gauss-Newton step [2 O + 3] that aligns the candidate: object moves, then the lens. Then for each rival:
                whether it looks different from the candidate, the line's squared length, and the line's dot product
                with the error (the image minus the candidate).
        """
        origin, vectors = self._linearised(stencil, lens)
        flat, along, lengths = (
            vectors.reshape(len(vectors), -1),
            np.zeros((len(rivals), len(vectors))),
            np.zeros(len(rivals)),
        )
        for number, (rows, columns, line) in enumerate(self._lines(rivals, lens, stencil[0], origin)):
            along[number] = vectors[..., rows, columns].reshape(len(vectors), line.size) @ line.ravel() / origin.size
            lengths[number] = np.vdot(line, line) / origin.size
        gram = (flat @ flat.T).astype(np.float64) / origin.size
        damping = _DAMPING * gram.diagonal()[:-1].max() + SAME_PICTURE / 10
        inverse = np.linalg.inv(gram[:-1, :-1] + damping * np.eye(len(gram) - 1))
        step, by_tangents = inverse @ gram[:-1, -1], along[:, :-1]
        compensated = lengths - np.vecdot(by_tangents @ inverse, by_tangents)
        return step.astype(np.float32), lengths > SAME_PICTURE, compensated, along[:, -1] - by_tangents @ step

    def misfit(self, candidate: np.ndarray, lens: np.ndarray, source: np.ndarray) -> tuple[float, float, float]:
        """Measure how badly the final candidate fits the image.

        Returns:
            The squared error in features relative to the candidate's own variance; how far the image's pixels lie from
                the candidate (0) toward the episode's source (1); and how far they lie from the sharp candidate (0)
                toward a heavily blurred copy of it (1).
        """

        def toward(start: np.ndarray, end: np.ndarray) -> float:
            length = _mean_product(line := end - start, line)
            return _mean_product(line, self._image - start) / length if length > SAME_PICTURE else 0.0

        fitted, sharp = (self._through_lens(candidate, each) for each in (lens, lens * np.array([1, 1, 0])))
        features = self._appearance(fitted)
        spread, error = features - features.mean(axis=(1, 2), keepdims=True), self._features - features
        residual = _mean_product(error, error) / max(_mean_product(spread, spread), SAME_PICTURE)
        rows, columns = (gaussian_means(side, side, _HEAVY_BLUR) for side in self._size)
        blurred = columns.across(rows.down(sharp))
        return residual, toward(fitted, self._through_lens(source, lens)), toward(sharp, blurred)
