"""Render the candidates that `factor_reading` compares with predicted images.

A *candidate* is an episode's target with other factors, or with its objects moved. O counts objects, and F factors.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.camera import Camera, View
from svibjax.renderers.geometry.vectors import Vec
from svibjax.tasks.factor_worlds.worlds import FOCAL
from svibjax.tasks.svib.evaluation.appearance import SAME_PICTURE
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.task import Task

_CHUNK_PIXELS, _MOST_IN_CHUNK = 2**19, 256
_PUBLISHED_SIDE = 128
_STAGE_FIELDS = ("camera", "lights", "ground")
_USUAL_HEIGHT = 1.0  # the height at which an object's centre is assumed to be


@functools.partial(jax.jit, static_argnums=1)
def _shrunk(pictures: Array, size: tuple[int, int]) -> Array:
    """Resize uint8 pictures [N, H, W, 3] to `size`, bicubically as Pillow does."""
    small = jax.image.resize(pictures.astype(jnp.float32), (len(pictures), *size, 3), "cubic")
    return jnp.round(jnp.clip(small, 0, 255)).astype(jnp.uint8)


@functools.partial(jax.jit, static_argnums=2)
def _pixels_per_unit(cameras: Array, positions: Array, size: tuple[int, int]) -> Array:
    """The Jacobian [B, O, 2, 2] of each object's position in the image, in pixels, by its position on the floor."""

    def seen(camera: Array, place: Array) -> Array:
        view = View.of(Camera(camera, focal=FOCAL), size)
        return jnp.stack(view.project(Vec(place[0], place[1], jnp.float32(_USUAL_HEIGHT))))

    return jax.vmap(jax.vmap(jax.jacfwd(seen, 1), (None, 0)))(cameras, positions)


class Candidates:
    """Renders variations of the targets of one batch of episodes.

    Published images have other textures and highlights than our renderer gives. To cancel that, the difference between
    the true target and our rendering of it is added to each candidate. A candidate with the source's factors gets the
    source's difference instead.
    """

    def __init__(self, task: Task, episodes: Episodes, rows: np.ndarray) -> None:
        self._task, self._size, self._zoom = task, episodes.target.shape[1:3], 1
        positions = np.asarray(episodes.get("target_positions", episodes.positions), np.float32)
        self._scenes = Episodes(
            {name: episodes[name] for name in _STAGE_FIELDS if name in episodes}, positions=positions
        )
        self._per_pixel = np.zeros((*positions.shape, 2), np.float32)
        if "camera" in episodes:
            self._per_pixel[rows] = np.linalg.inv(
                np.asarray(_pixels_per_unit(episodes.camera, positions, self._size))[rows]
            )
        else:
            self._per_pixel[:] = np.diag([1, -1]) / min(self._size)

        def unexplained(frame: str) -> np.ndarray:
            ours = self.draw(rows, episodes[f"{frame}_factors"][rows, None], np.zeros_like(positions[rows, None]))[0]
            difference = np.zeros(episodes.target.shape, np.int16)
            difference[rows] = episodes[frame][rows].astype(np.int16) - ours[:, 0]
            return difference

        self._sources, self._corrections = episodes.source_factors, None
        if np.mean(np.square(unexplained("target")[rows], dtype=np.float32)) / 255**2 > SAME_PICTURE:
            # True images that this task did not render were shrunk if they are small. Shrinking changes how an image
            # looks, so the candidates are rendered large and shrunk too.
            self._zoom = -(-_PUBLISHED_SIDE // min(self._size))
            frames = ("target", "target" if "target_positions" in episodes else "source")
            self._corrections = np.stack([unexplained(frame) for frame in frames], axis=1)
            is_same = (episodes.source_factors == episodes.target_factors).all(axis=(1, 2))
            self._corrections[is_same, 1] = self._corrections[is_same, 0]

    def draw(self, rows: np.ndarray, factors: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Render N candidates for each of R `rows` of the batch.

        Args:
            rows: [R] row numbers.
            factors: [R, N, O, F]: each candidate's factor indices.
            moves: [R, N, O, 2]: each object's displacement in the image, in pixels.

        Returns:
            The pictures [R, N, H, W, 3] and the flattened masks [R, N, pixels].
        """
        shifts = np.einsum("roij,rnoj->rnoi", self._per_pixel[rows], moves.astype(np.float32))
        scenes = self._scenes.select(np.repeat(rows, factors.shape[1]))
        scenes = scenes.replace(
            source_factors=factors.reshape(-1, *factors.shape[2:]).astype(np.int32),
            positions=scenes.positions + shifts.reshape(scenes.positions.shape),
        )
        (height, width), count, parts = (side * self._zoom for side in self._size), len(scenes.positions), []
        # All chunks are padded to one size, so that only one program is compiled.
        chunk = int(np.clip(_CHUNK_PIXELS // (height * width), 1, _MOST_IN_CHUNK))
        for start in range(0, count, chunk):
            taken = scenes.select(np.minimum(np.arange(start, start + chunk), count - 1))
            drawn = self._task.render(taken, image_size=(height, width))
            parts.append((drawn.source if self._zoom == 1 else _shrunk(drawn.source, self._size), drawn.source_mask))
        pictures, masks = (np.concatenate(field)[:count] for field in zip(*jax.device_get(parts), strict=True))
        pictures = pictures.reshape(*factors.shape[:2], *pictures.shape[1:])
        if self._corrections is not None:
            is_source = (factors == self._sources[rows, None]).all(axis=(2, 3))
            for row, number in np.ndindex(is_source.shape):
                corrected = pictures[row, number] + self._corrections[rows[row], int(is_source[row, number])]
                pictures[row, number] = corrected.clip(0, 255)
        return pictures, masks.reshape(*factors.shape[:2], -1)
