"""Measure how recognisable the objects that questions name are, by the top-5 accuracy of an ImageNet classifier.

The classifier is shown a square crop around each object, from pictures of the size that exports have by default.
"""

import collections
import itertools
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import timm
import torch
import transformers
import tyro
from PIL import Image

import svibjax
from svibjax.io.sheets import contact_sheet, write_sheet
from svibjax.registry import family_of
from svibjax.runtime.process import use_compile_cache
from svibjax.tasks.abilities import Tile
from svibjax.tasks.catalogue_scenes.task import DIFFICULTIES, SceneryTask

BATCH = 16
MARGIN = 1.15  # a crop's side over the longer side of the object's box
VIT = "google/vit-base-patch16-224"
CLASSES = {
    noun: {number for item in items for number in (range(item[0], item[1] + 1) if isinstance(item, list) else [item])}
    for noun, items in tomllib.loads(Path(__file__).with_name("imagenet_classes.toml").read_text()).items()
}


def crop(image: np.ndarray, box: np.ndarray) -> Image.Image:
    """Cut a square round a box out of a picture, and scale it to the classifiers' 224 px."""
    side = min(len(image), MARGIN * (box[2:] - box[:2]).max())
    corner = ((box[:2] + box[2:] - side) / 2).clip(0, len(image) - side)
    return Image.fromarray(image).resize((224, 224), Image.Resampling.BICUBIC, (*corner, *(corner + side)))


def crops(task: SceneryTask) -> Iterator[tuple[str, Image.Image]]:
    """Yield the noun and a crop of each object that a question names, if it has an ImageNet class.

    Four rows in a row may share their objects, so only one of each four is used. Of a clip, only the first frame is.
    """
    for start in itertools.count(0, BATCH):
        fours, is_still = start + np.arange(BATCH), not task.id.startswith("motion/")
        batch = jax.device_get(
            task.batch(4 * fours + fours % 4, outputs=["boxes_2d"], frames=None if is_still else [0])
        )
        images, boxes = batch.get("image", batch.get("images")), batch.boxes_2d.reshape(BATCH, -1, 4)
        is_named = batch.get("targets", np.ones((BATCH, 2), bool)) & (batch.categories[:, :2] >= 0)
        for row, slot in np.argwhere(is_named & boxes[:, :2].any(axis=2)):
            if (noun := task.catalogue.categories[batch.categories[row, slot]].noun) in CLASSES:
                yield noun, crop(images[row].reshape(images.shape[-3:]), boxes[row, slot])


def classifier(name: str) -> Callable[[Image.Image], list[int]]:
    """Load a pretrained model, as a function from a crop to its top five classes."""
    if name == VIT:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
        mean, deviation = processor.image_mean, processor.image_std
    else:
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]

    @torch.inference_mode()
    def top_five(image: Image.Image) -> list[int]:
        pixels = torch.tensor((np.asarray(image)[None] / 255 - mean) / deviation, dtype=torch.float32).permute(
            0, 3, 1, 2
        )
        output = model(pixels)
        return getattr(output, "logits", output).topk(5).indices[0].tolist()

    return top_five


def main(
    objects: int = 100,
    tasks: tuple[str, ...] = ("vsr/random", "motion/qa", "stupd/static"),
    levels: tuple[str, ...] = DIFFICULTIES,
    split: str = "test",
    look: str = "natural",
    model: str = VIT,
    sheet: Path | None = None,
) -> None:
    """Print Markdown tables of how many objects are recognised: for each task and level, and for each noun.

    Args:
        objects: How many objects to crop for each task and level.
        tasks: The ids of the tasks.
        levels: The levels of difficulty.
        split: The split that the scenes come from.
        look: The look of the scenes.
        model: The classifier, by its name on Hugging Face. Any but the default ViT is loaded with timm.
        sheet: A PNG file to write, with the crops that the classifier misses.
    """
    use_compile_cache()
    top_five, by_noun, missed = classifier(model), collections.defaultdict(list), []
    print(f"| Task | {' | '.join(levels)} | All |\n|---|{'--:|' * (len(levels) + 1)}")
    for task_id in tasks:
        hits = collections.defaultdict(list)
        for level in levels:
            # With one seed, all levels would show the same nouns.
            seed, side = DIFFICULTIES.index(level), family_of(task_id).export_size
            task = svibjax.make(task_id, split=split, seed=seed, image_size=side, look=look, difficulty=level)
            for noun, image in itertools.islice(crops(task), objects):
                is_hit = not CLASSES[noun].isdisjoint(top_five(image))
                hits[level].append(is_hit)
                by_noun[noun].append(is_hit)
                missed += [] if is_hit else [Tile(noun, np.asarray(image.reduce(2))[None])]
        shares = [np.mean(each) for each in hits.values()]
        print(f"| `{task_id}` | {' | '.join(f'{share:.0%}' for share in (*shares, np.mean(shares)))} |", flush=True)
    print("\n| Noun | Objects | Hits |\n|---|--:|--:|")
    for noun, column in sorted(by_noun.items()):
        print(f"| {noun} | {len(column)} | {sum(column)} |")
    if sheet:
        write_sheet(sheet, contact_sheet([("Missed", sorted(missed, key=lambda tile: tile.caption))], columns=14))


if __name__ == "__main__":
    tyro.cli(main)
