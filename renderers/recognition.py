"""Measure how recognisable catalogue objects are in each look, by the top-5 accuracy of ImageNet classifiers.

A classifier is shown a square crop around each object that a caption names, in 416 px images of the caption task.
"""

import collections
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
import tyro
from PIL import Image

import svibjax
from svibjax.io.sheets import contact_sheet, write_sheet
from svibjax.runtime.process import use_compile_cache
from svibjax.tasks.abilities import Tile

SIDE, BATCH = 416, 16
MARGIN = 1.15  # a crop's side over the longer side of the object's box
VIT, RESNET = "google/vit-base-patch16-224", "timm/resnet18.a1_in1k"
CLASSES = {
    noun: {number for item in items for number in (range(item[0], item[1] + 1) if isinstance(item, list) else [item])}
    for noun, items in tomllib.loads(Path(__file__).with_name("imagenet_classes.toml").read_text()).items()
}


def crops(look: str, split: str, scenes: int) -> Iterator[tuple[str, Image.Image]]:
    """Yield the noun and a 224 px crop of each caption's subject and object, if it has an ImageNet class.

    Captions come in pairs of similar scenes, so only the first scene of each pair is used.
    """
    task = svibjax.make("vsr/random", split=split, image_size=SIDE, look=look)
    nouns = task.vocabulary["noun"]
    for start in range(0, scenes, BATCH):
        batch = task.batch(2 * np.arange(start, start + BATCH), outputs=["boxes_2d"])
        for image, categories, boxes in zip(
            *map(np.asarray, (batch.image, batch.categories, batch.boxes_2d)), strict=True
        ):
            for category, box in zip(categories[:2], boxes[:2], strict=True):
                if category >= 0 and nouns[category] in CLASSES and box.any():
                    side = min(SIDE, MARGIN * (box[2:] - box[:2]).max())
                    corner = ((box[:2] + box[2:] - side) / 2).clip(0, SIDE - side)
                    crop = Image.fromarray(image).resize(
                        (224, 224), Image.Resampling.BICUBIC, (*corner, *(corner + side))
                    )
                    yield nouns[category], crop


def classifier(name: str) -> Callable[[list[Image.Image]], np.ndarray]:
    """Load a pretrained model, as a function from a list of crops to the top five classes of each."""
    if name == VIT:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
        mean, deviation = processor.image_mean, processor.image_std
    else:
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]

    @torch.inference_mode()
    def top_five(images: list[Image.Image]) -> np.ndarray:
        pixels = torch.tensor((np.stack(images) / 255 - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)
        output = model(pixels)
        return getattr(output, "logits", output).topk(5).indices.numpy()

    return top_five


def main(
    scenes: int = 256,
    split: str = "test",
    looks: tuple[str, ...] = ("flat", "natural"),
    models: tuple[str, ...] = (VIT, RESNET),
    sheet: Path | None = None,
) -> None:
    """Print a Markdown table of how many objects of each noun are recognised.

    Args:
        scenes: How many scenes to crop objects from.
        split: The split of vsr/random that the scenes come from.
        looks: The looks to compare.
        models: The classifiers, by their names on Hugging Face. Any but the default ViT is loaded with timm.
        sheet: A PNG file to write, with the crops of the last look that the first model misses.
    """
    use_compile_cache()
    shown, hits = {look: list(crops(look, split, scenes)) for look in looks}, {}
    for name, top_five in zip(models, map(classifier, models), strict=True):
        for look, items in shown.items():
            images = [image for _, image in items]
            guesses = np.concatenate([top_five(images[start : start + BATCH]) for start in range(0, len(items), BATCH)])
            hits[name, look] = [
                (noun, bool(CLASSES[noun] & set(row))) for (noun, _), row in zip(items, guesses, strict=True)
            ]
    print(f"| Noun | Objects | {' | '.join(f'{name}, {look}' for name, look in hits)} |\n|---|--:|{'--:|' * len(hits)}")
    for noun, count in sorted(collections.Counter(noun for noun, _ in shown[looks[-1]]).items()):
        print(f"| {noun} | {count} | {' | '.join(str(column.count((noun, True))) for column in hits.values())} |")
    shares = [f"{np.mean([is_hit for _, is_hit in column]):.1%}" for column in hits.values()]
    print(f"| All | {len(shown[looks[-1]])} | {' | '.join(shares)} |")
    if sheet:
        missed = [
            item for item, (_, is_hit) in zip(shown[looks[-1]], hits[models[0], looks[-1]], strict=True) if not is_hit
        ]
        tiles = [
            Tile(noun, np.asarray(image.reduce(2))[None]) for noun, image in sorted(missed, key=lambda item: item[0])
        ]
        write_sheet(sheet, contact_sheet([("Missed", tiles)], columns=14))


if __name__ == "__main__":
    tyro.cli(main)
