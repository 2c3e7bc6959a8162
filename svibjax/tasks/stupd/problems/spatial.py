"""The problem of naming a spatial sense (one meaning of a preposition).

The examples come from STUPD, or from a real data set whose predicates map to STUPD's senses.

The problem of naming a spatial sense from pixels alone, with the two objects marked by colour.
"""

import functools
import re

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.problem import (
    CLIP_FRAMES,
    Classification,
    Request,
    Rows,
    Shape,
    Table,
    frames_or_blank,
    side_of,
    spread,
    vocabulary_of,
)
from svibjax.objects.facts import facts
from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.abilities import Tile
from svibjax.tasks.stupd.evaluation.floors import BY_NAMES, BY_ONE_FRAME, guess_by_one_frame, guess_by_other_half
from svibjax.tasks.stupd.evaluation.foils import beats_foils, foils_of
from svibjax.tasks.stupd.evaluation.relations import named_boxes, report_spatial
from svibjax.tasks.stupd.io.reader import SpatialRow, read_stupd
from svibjax.tasks.stupd.io.real_pairs import RealPairs
from svibjax.tasks.stupd.problems.folders import find_reader, frame_size, part_of, pictures_of
from svibjax.tasks.stupd.sampler.casting import can_be_landmark
from svibjax.tasks.stupd.task import SpatialTask
from svibjax.tasks.stupd.vocabulary import DYNAMIC, OBJECT, SPATIAL, SUBJECT
from svibjax.tasks.task import Task

Phrase = tuple[str, str]


def phrase(name: str, kind: str = "") -> Phrase:
    """The two tokens that stand for an object: its name in lower case, and its supercategory `kind`.

    Without a supercategory, a name of several words takes its last word as one, as "coffee table" takes "table".
    """
    words = re.findall(r"[^\W_]+", name.casefold())
    return " ".join(words), kind.casefold() or (words[-1] if len(words) > 1 else "")


def _encoded(phrases: list[Phrase]) -> tuple[tuple[str, ...], np.ndarray]:
    """The vocabulary of some phrases, and their token ids [N, 2]."""
    words, ids = vocabulary_of(word for each in phrases for word in each)
    return words, np.array([[ids[word] for word in each] for each in phrases], np.int32)


def _category_words(task: Task) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The vocabulary, the token ids [C + 1, 2] of the C categories, and those [C + 1, colours] of the qualifiers.

    The last rows are for category −1. A qualifier's row is its landmark's category, and its column is its colour.
    """
    assert isinstance(task, SpatialTask)
    categories, supercategories = (map(str, task.vocabulary[name]) for name in ("category", "supercategory"))
    nouns = [*map(phrase, categories, supercategories), ("", "")]
    landmarks = [*(f"nearest to the {name} that is " for name, _ in nouns[:-1]), ""]
    colors = facts(task.catalogue).colors & can_be_landmark(task.catalogue)[:, None]
    is_used = np.vstack([colors, np.ones_like(colors[0])]) & ("color_name" in task.vocabulary)
    qualifiers = [
        ("", (landmarks[row] + COLOR_NAMES[color]) * int(used)) for (row, color), used in np.ndenumerate(is_used)
    ]
    words, ids = _encoded(nouns + qualifiers)
    return words, ids[: len(nouns)], ids[len(nouns) :, 1].reshape(is_used.shape)


def _words(task: Task, batch: Record) -> Array:
    """[B, 2, 2]: the tokens of the subject and the object. Among look-alikes, the subject's second is its qualifier."""
    _, nouns, qualifiers = _category_words(task)
    words = jnp.asarray(nouns)[jnp.stack([batch["subject"], batch["object"]], axis=1)]
    if "named_color" not in batch:
        return words
    qualifier = jnp.asarray(qualifiers)[batch["landmark"], batch["named_color"]]
    return words.at[:, 0, 1].set(jnp.where(batch["named_color"] < 0, words[:, 0, 1], qualifier))


def _frames(task: Task) -> np.ndarray:
    """The frames that a model sees: the task's first, middle and last, or the only one in `stupd/static`."""
    return spread(task.options["frames"])[: 1 if task.id == "stupd/static" else None]


def _real_table(pairs: RealPairs, request: Request) -> Table:
    """The examples of SpatialSense or ImageNet-VidVRD."""
    words, ids = _encoded([phrase(name) for both in zip(pairs.subjects, pairs.objects, strict=True) for name in both])
    rows = {"words": ids.reshape(-1, 2, 2), "boxes": pairs.boxes, "label": pairs.labels}
    if request.pixels:
        rows["images"] = pairs.pictures((request.side, request.side))
    shape = Shape(request.side, pairs.boxes.shape[1], pairs.classes, words)
    return Table(shape, len(pairs), lambda index: {name: field[index] for name, field in rows.items()})


def _published_boxes(row: SpatialRow, frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[F, 2, 4]: the subject's and the object's left, top, right and bottom as shares of the image, or zeros."""
    boxes = np.zeros((len(frames), 2, 4), np.float32)
    for side, thing in enumerate((row.subject, row.object)):
        for step, frame in enumerate(frames):
            if thing and (box := thing.boxes[frame]):
                boxes[step, side] = np.array([*box[:2], box[0] + box[2], box[1] + box[3]]) / np.tile(size, 2)
    return boxes


def _stupd_table(request: Request) -> Table:
    """The examples of a folder in STUPD's published layout."""
    found = read_stupd(request.folder).spatial
    wanted = request.task.options["relations"] if request.task else SPATIAL
    if not (classes := tuple(name for name in wanted if name in found)):
        raise SvibjaxError(f"{request.folder} has no rows of {', '.join(wanted)}; check --task and --data.")
    rows = part_of([row for name in classes for row in found[name]], request.split)
    things = [thing for row in rows for thing in (row.subject, row.object)]
    words, ids = _encoded([phrase(thing.category, thing.supercategory) if thing else ("", "") for thing in things])
    count = CLIP_FRAMES if set(classes) & set(DYNAMIC) else 1
    size = functools.cache(lambda: frame_size(rows[0]))

    def example(index: int) -> Rows:
        row = rows[index]
        frames = spread(range(len(row.image_paths)))[:count]
        inputs = {"words": ids[2 * index : 2 * index + 2], "label": np.int32(classes.index(row.relation))}
        pictures = {"images": pictures_of(row, frames, request.side)} if request.pixels else {}
        return inputs | pictures | {"boxes": _published_boxes(row, frames, size())}

    return Table(Shape(request.side, count, classes, words), len(rows), example)


class Spatial(Classification):
    """Name the sense from the frames, the two nouns and the two boxes.

    A clip is seen in three frames, and a still among clips is repeated three times. Several copies of the subject or
    the object, as in `among`, get one box round them all.
    """

    tasks = "stupd/static, stupd/dynamic or stupd/spatial, or a folder of SpatialSense or ImageNet-VidVRD"
    given: tuple[str, ...] = ("images", "words", "boxes")
    true_state: tuple[str, ...] = ("boxes",)

    def fits(self, task: Task) -> bool:
        return isinstance(task, SpatialTask)

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), len(_frames(task)), task.options["relations"], _category_words(task)[0])

    def render(self, task: Task, scenes: Record) -> Record:
        return task.render(scenes, frames=_frames(task).tolist())

    def inputs(self, task: Task, batch: Record) -> Rows:
        frames, chosen = _frames(task), np.array([SPATIAL.index(name) for name in task.options["relations"]])
        rows = {
            "label": jnp.argmax(batch["relation"][:, None] == chosen, axis=1).astype(jnp.int32),
            "words": _words(task, batch),
            "boxes": named_boxes(batch, frames),
        }
        if "images" in batch:
            places = jnp.searchsorted(batch["frame_numbers"][0], frames, method="compare_all")
            clips = batch["images"][:, places]
            rows["images"] = jnp.where(batch["dynamic"][:, None, None, None, None], clips, clips[:, :1])
        return rows

    def published(self, request: Request) -> Table:
        if reader := find_reader(request.folder):
            return _real_table(reader(request.folder, request.split), request)
        return _stupd_table(request)

    def foils(self, shape: Shape, rows: Rows) -> list[Rows]:
        return foils_of(rows, ("images", "boxes")) if shape.frames > 1 else []

    def report(self, shape: Shape, rows: Rows, scores: np.ndarray) -> Report:
        labels, floors = rows["label"], {}
        if "words" in rows and len(labels) > 1:
            floors[BY_NAMES] = guess_by_other_half(rows["words"][:, :, 0], labels)
            if "boxes" in rows and shape.frames > 1:
                floors[BY_ONE_FRAME] = guess_by_one_frame(rows["words"][:, :, 0], rows["boxes"], labels)
        beats = beats_foils(labels, scores, [*rows["on_foils"].swapaxes(0, 1)]) if "on_foils" in rows else None
        return report_spatial(labels, scores.argmax(axis=1), shape.classes, floors, beats)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        names = [shape.words[word] for word in example["words"][:, 0]] if "words" in example else ["", ""]
        truth, answer = shape.classes[example["label"]], shape.classes[output.argmax()]
        return [Tile(f"{names[0]} {truth.upper()} {names[1]}; predicted {answer.upper()}", frames_or_blank(example))]


_TINTS = {SUBJECT: (255, 0, 0), OBJECT: (0, 0, 255)}


class Marked(Spatial):
    """As `Spatial`, but a model gets only the frames, in which the subject is tinted red and the object blue."""

    tasks = "stupd/static, stupd/dynamic or stupd/spatial"
    given = ("images",)
    true_state = ()
    has_pixels = True

    def inputs(self, task: Task, batch: Record) -> Rows:
        masks, images = batch["masks"][..., None], batch["images"]
        slots = np.arange(1, batch["roles"].shape[1] + 1, dtype=np.uint8).reshape(1, 1, 1, 1, -1)
        for role, tint in _TINTS.items():
            is_marked = ((masks == slots) & (batch["roles"] == role)[:, None, None, None]).any(axis=-1, keepdims=True)
            images = jnp.where(is_marked, images // 2 + np.array(tint, np.uint8).reshape(1, 1, 1, 1, 3) // 2, images)
        rows = super().inputs(task, batch.replace(images=images))
        return {name: rows[name] for name in ("images", "label")}

    def published(self, request: Request) -> Table:
        """Refuse a published folder, whose frames have no masks to tint by."""
        return Classification.published(self, request)
