"""Read the objects' factors and positions back from predicted images, by searching for the best matching render.

A *candidate* is a rendering of one guess at the factors, and its *rivals* are the other guesses that the search tries
next. `appearance` explains the stencil and the lens. O counts objects, and F factors. docs/metrics.md says how the
limits `MOST_*`, which decide whether an image is readable, were calibrated.
"""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from svibjax.core.background import cores
from svibjax.core.types import T
from svibjax.evaluation.metrics.predicted_images import as_unit_floats
from svibjax.tasks.svib.evaluation.appearance import PROBE, SAME_PICTURE, Subject
from svibjax.tasks.svib.evaluation.candidates import Candidates
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.task import Task

# An image is readable if each measure of its `Fit` is below the corresponding limit.
MOST_RESIDUAL, MOST_TOWARD_RIVAL, MOST_TOWARD_BLUR, MOST_LOST = 0.1, 0.35, 0.8, 0.5

_MAX_SHIFT = 0.1  # how far an object may be from its true position along each axis, as a share of the shorter side
# One pixel of blur is forgiven in images whose side has this many pixels or more, and proportionally less in smaller
# images.
_SIDE_PER_BLUR = 48
_ALIGNMENT_TOLERANCE, _MOST_STEPS, _LONGEST_STEP = 0.1, 8, 2.0  # in pixels, iterations and pixels
_BLOCK_PIXELS = 2**23  # in all the candidates that one thread holds at once
_MOST_THREADS = 8
_TARGET, _SOURCE = 0, 1  # the places of the true target and the source among a candidate's rivals


class Fit(NamedTuple):
    """The rendered candidate that is nearest to each of B images, and how well it fits.

    Attributes:
        factors: [B, O, F]: the candidate's factors.
        offsets: [B, O, 2]: how many pixels each object lies to the right of its true position, and below it.
        residual: The squared distance from the image to the candidate, divided by the candidate's own variance.
        toward_rival: The furthest that the image lies along a line from the candidate (0) to a rival candidate (1).
        toward_blur: How far the image lies along the line from the candidate (0) to a heavily blurred copy (1).
        lost: The largest share of an object's pixels that the offsets hide. The search could otherwise explain a
            missing object by moving it out of sight.
    """

    factors: np.ndarray
    offsets: np.ndarray
    residual: np.ndarray
    toward_rival: np.ndarray
    toward_blur: np.ndarray
    lost: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        """Whether each image is close enough to one candidate for its factors to be trusted."""
        is_distinct = (self.toward_rival < MOST_TOWARD_RIVAL) & (self.toward_blur < MOST_TOWARD_BLUR)
        return is_distinct & (self.residual < MOST_RESIDUAL) & (self.lost < MOST_LOST)


class _Search:
    """A greedy search for the candidate that best matches each image of one batch.

    It starts from the true target, and alternates between aligning the candidate with the image and changing the one
    factor that improves the match most. Methods take `rows`, the numbers of the images that they work on.
    Threads may work on different rows at once.
    """

    def __init__(self, task: Task, episodes: Episodes, images: np.ndarray, rows: np.ndarray) -> None:
        self._images, self._is_lit = images, "lights" in episodes
        self._candidates = Candidates(task, episodes, rows)
        self._known = np.stack([episodes.target_factors, episodes.source_factors], axis=1).astype(np.int32)
        self._counts = np.array([len(values) for values in task.vocabulary.values()], np.int32)
        objects, axes = self._known.shape[2], np.eye(len(self._counts), dtype=np.int32)
        changes = [
            np.outer(np.arange(objects) == slot, step * axis)
            for slot in range(objects)
            for axis, count in zip(axes, self._counts, strict=True)
            for step in range(1, count)
        ]
        self._changes = np.array(changes, np.int32).reshape(-1, *self._known.shape[2:])
        probes = PROBE * np.eye(2 * objects, dtype=np.float32).reshape(-1, objects, 2)
        self._stencil = np.concatenate([0 * probes[:1], probes, -probes])
        self._factors = self._known[:, _TARGET].copy()
        self._moves, self._lens = (np.zeros((len(images), *shape), np.float32) for shape in ((objects, 2), (3,)))
        self._toward_rival = np.zeros(len(images), np.float32)
        self._area = images.shape[1] * images.shape[2]
        self._subjects: dict[int, Subject] = {}
        # Each row's stencil and alignment step, which hold until its factors or positions change.
        self._drawn: dict[int, np.ndarray] = {}
        self._steps: dict[int, np.ndarray] = {}

    def _each(
        self, method: Callable[..., T], rows: np.ndarray, first: Iterable[np.ndarray], last: Iterable[np.ndarray]
    ) -> list[T]:
        """Call a method of each row's `Subject`, with the row's pictures on either side of its lens."""
        return list(map(method, map(self._subjects.get, rows), first, self._lens[rows], last))

    def _draw(self, rows: np.ndarray, factors: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Render `factors` [R, N, O, F] with the objects at their estimated positions plus `probes`, in pixels.

        Either `factors` or `probes` may have a single entry, which is then used for all N candidates.
        """
        moves = self._moves[rows, None] + probes
        count = max(factors.shape[1], moves.shape[1])
        return self._candidates.draw(
            rows, *(np.broadcast_to(field, (len(rows), count, *field.shape[2:])) for field in (factors, moves))
        )

    def _stencils(self, rows: np.ndarray) -> list[np.ndarray]:
        """The stencil of each row's current candidate."""
        if stale := [row for row in rows if row not in self._drawn]:
            self._drawn |= zip(
                stale, self._draw(np.array(stale), self._factors[stale, None], self._stencil)[0], strict=True
            )
        return [self._drawn[row] for row in rows]

    def _alignment_steps(self, rows: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step that aligns each row's current candidate with its image."""
        if len(stale := np.array([row for row in rows if row not in self._steps])):
            stencils = self._stencils(stale)
            compared = self._each(Subject.compare, stale, stencils, (stencil[:0] for stencil in stencils))
            self._steps |= {row: step for row, (step, *_) in zip(stale, compared, strict=True)}
        return np.stack([self._steps[row] for row in rows])

    def _forget(self, rows: np.ndarray, *memos: dict[int, Any]) -> None:
        for memo, row in itertools.product(memos, rows):
            memo.pop(row, None)

    def _align(self, rows: np.ndarray) -> None:
        """Fit the objects' positions and the lens by Gauss-Newton steps."""
        side = min(self._images.shape[1:3])
        reach, most_blur = _MAX_SHIFT * side, min(1.0, side / _SIDE_PER_BLUR) ** 2
        for steps_left in range(_MOST_STEPS, -1, -1):
            step = np.clip(self._alignment_steps(rows), -_LONGEST_STEP, _LONGEST_STEP)
            lens = np.clip(self._lens[rows] + step[:, -3:], (-reach, -reach, 0), (reach, reach, most_blur))
            pan = lens[:, None, :2]
            moves = np.clip(self._moves[rows] + step[:, :-3].reshape(len(rows), -1, 2), -reach - pan, reach - pan)
            # The lens is applied at comparison, so a row that has settled can take its last update without a new
            # render.
            goes_on = (np.abs(moves - self._moves[rows]).max(axis=(1, 2)) > _ALIGNMENT_TOLERANCE) & (steps_left > 0)
            goes_on |= (np.abs(lens - self._lens[rows]).max(axis=1) > _ALIGNMENT_TOLERANCE) & (steps_left > 0)
            self._lens[rows], self._moves[rows[goes_on]] = lens, moves[goes_on]
            self._forget(rows, self._steps)
            self._forget(rows := rows[goes_on], self._drawn)
            if not len(rows):
                break

    def _improve(self, rows: np.ndarray) -> np.ndarray:
        """Switch to the best rival: the target, the source, or the candidate with one factor changed.

        Returns:
            For each row, whether a rival was nearer to the image than the current candidate.
        """
        rivals = np.concatenate([self._known[rows], (self._factors[rows, None] + self._changes) % self._counts], axis=1)
        rivals = np.where(self._known[rows, :1] < 0, -1, rivals)  # an absent object stays absent
        pictures = self._draw(rows, rivals, self._stencil[:1])[0]
        compared = self._each(Subject.compare, rows, self._stencils(rows), pictures)
        steps, differs, lengths, products = map(np.stack, zip(*compared, strict=True))
        self._steps |= zip(rows, steps, strict=True)
        self._toward_rival[rows] = np.where(differs, products / np.maximum(lengths, SAME_PICTURE), 0).max(axis=1)
        gains = np.where(differs, 2 * products - lengths, 0)
        is_nearer = gains.max(axis=1) > 0
        chosen = rivals[np.arange(len(rows)), np.where(is_nearer, gains.argmax(axis=1), _TARGET)]
        # An invisible difference is not an error, so a candidate that looks like the target is replaced by the target.
        changes = (is_nearer | ~differs[:, _TARGET]) & (chosen != self._factors[rows]).any(axis=(1, 2))
        self._factors[rows[changes]] = chosen[changes]
        self._forget(rows[changes], self._drawn, self._steps)
        return is_nearer

    def _descend(self, rows: np.ndarray, *, aligns: bool) -> None:
        """Repeat `_improve` until no row changes. With `aligns`, each round starts by aligning the candidates."""
        # A row that still improves after this many rounds lies far toward a rival, and so counts as unreadable.
        for _ in range(2 * self._factors[0].size):
            if not len(rows):
                break
            if aligns:
                self._align(rows)
            rows = rows[self._improve(rows)]

    def _search(self, rows: np.ndarray) -> None:
        """Fit the factors first, and then align, since aligning would push a wrongly coloured object off its match."""
        self._descend(rows, aligns=False)
        self._descend(rows[np.abs(self._alignment_steps(rows)).max(axis=1) > _ALIGNMENT_TOLERANCE], aligns=True)

    def _judge(self, rows: np.ndarray) -> np.ndarray:
        """The `residual`, `toward_rival`, `toward_blur` and `lost` of a `Fit`, as an array [4, R]."""
        factors = np.stack([self._factors[rows], self._known[rows, _SOURCE], self._factors[rows]], axis=1)
        pictures, masks = self._draw(rows, factors, self._moves[rows, None] * np.array([0, 0, -1])[:, None, None])
        residual, toward_source, toward_blur = np.transpose(
            self._each(Subject.misfit, rows, pictures[:, 0], pictures[:, 1])
        )
        slots = np.arange(1, factors.shape[2] + 1)[:, None]
        shown, at_home = ((masks[:, which, None] == slots).sum(axis=-1) for which in (0, 2))
        lost = ((at_home - shown) / np.maximum(at_home, 1)).max(axis=1)
        return np.stack([residual, np.maximum(self._toward_rival[rows], toward_source), toward_blur, lost])

    def _read(self, rows: np.ndarray) -> np.ndarray:
        """Search one block of rows, and return what `_judge` makes of them."""
        self._subjects.update({row: Subject(self._images[row], self._is_lit) for row in rows})
        self._search(rows)
        figures = self._judge(rows)
        self._forget(rows, self._subjects, self._drawn, self._steps)
        return figures

    def run(self, rows: np.ndarray) -> Fit:
        """Search these rows in blocks of bounded memory. All other rows keep the target's factors and zero measures."""
        figures, threads = np.zeros((4, len(self._images)), np.float32), min(cores(), _MOST_THREADS)
        size = max(1, _BLOCK_PIXELS // (self._area * (len(self._changes) + len(self._stencil))))
        blocks = np.array_split(rows, min(len(rows), threads * -(-len(rows) // (threads * size))))
        # Each block has a thread to itself, beside which the threads of BLAS would only compete.
        with ThreadPoolExecutor(threads) as pool, threadpool_limits(1, "blas"):
            figures[:, rows] = np.hstack(list(pool.map(self._read, blocks)))
        return Fit(self._factors, self._moves + self._lens[:, None, :2], *figures)


def _is_visible_copy(episodes: Episodes, image: np.ndarray, row: int) -> bool:
    """Whether an image is exactly the source of the episode in `row`, and looks different from its target.

    The source's factors fit such an image perfectly, so it needs no search. That spares the baseline of copying nearly
    all its cost. Where a rule moves the objects, the source is not among the candidates.
    """
    if "target_positions" in episodes or not np.array_equal(image, as_unit_floats(episodes.source[row])):
        return False
    return not Subject(image, "lights" in episodes).looks_like(np.asarray(episodes.target[row]))


def read_factors(task: Task, episodes: Episodes, images: np.ndarray) -> Fit:
    """Read the factors that `images` [B, H, W, 3], from 0 to 1, show at or near the positions in the true targets.

    `episodes` must hold NumPy arrays with uint8 images, and `task` must render on this host alone. Padding rows, whose
    `present` is false, are skipped.
    """
    factors = np.array(episodes.target_factors, np.int32)
    fit = Fit(factors, np.zeros((*factors.shape[:2], 2), np.float32), *np.zeros((4, len(images)), np.float32))
    present = np.flatnonzero(episodes.get("present", np.ones(len(images), bool)))
    is_copy = np.array([_is_visible_copy(episodes, images[row], row) for row in present.tolist()], np.bool_)
    if not is_copy.all():
        fit = _Search(task, episodes, images, present).run(present[~is_copy])
    fit.factors[present[is_copy]] = episodes.source_factors[present[is_copy]]
    return fit
