"""Compare our renders with the published Test scenes, and our tasks' difficulty with the published one."""

from pathlib import Path

import jax
import numpy as np
import tyro
from published import has_shape, load_frames

import svibjax
from svibjax.cli.main import use_all_cores
from svibjax.formats.sheet import Tile, write_sheet
from svibjax.tasks.svib.worlds import CLEVRTEX

COMPOUND = ("monkey", "teapot")
RULES = ("S-A", "S-NA", "M-A", "M-NA")
# Copy-the-source MSE, measured on the authors' 100 sample Test episodes of each task.
PUBLISHED_COPY_MSE = {
    "dsprites": (1073, 1030, 4831, 5191),
    "clevr": (375, 497, 1736, 1524),
    "clevrtex": (594, 692, 1137, 1063),
}


def render_again(world: str, frames: svibjax.Episodes, quality: str = "default") -> svibjax.Episodes:
    return jax.device_get(svibjax.make(f"svib/{world}/omni", quality=quality).render(frames))


def psnr(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Per image, in dB."""
    return 10 * np.log10(255**2 / ((ours.astype(float) - theirs) ** 2).mean(axis=(1, 2, 3)))


def mask_iou(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """[N, 2]: per object."""
    pairs = [(ours == label, theirs == label) for label in (1, 2)]
    return np.stack([(a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2)) for a, b in pairs], axis=1)


def ground_statistics(images: np.ndarray, masks: np.ndarray, block: int = 4) -> tuple[np.ndarray, float]:
    """The ground's mean colour, and its local contrast: the mean deviation of brightness in small blocks."""

    def in_blocks(planes: np.ndarray) -> np.ndarray:
        count, height, width = planes.shape
        return planes.reshape(count, height // block, block, width // block, block).swapaxes(2, 3)

    is_ground = ~in_blocks(masks > 0).any(axis=(3, 4))
    return images[masks == 0].mean(axis=0), in_blocks(images.mean(axis=-1)).std(axis=(3, 4))[is_ground].mean()


def ground_errors(ours: svibjax.Episodes, theirs: svibjax.Episodes) -> dict[str, tuple[float, float]]:
    """Per ground material: the largest error of a channel's mean in levels, and our contrast over theirs."""
    errors = {}
    for index, name in enumerate(CLEVRTEX.grounds):
        rows = theirs.ground == index
        masks = theirs.source_mask[rows]
        (our_mean, our_contrast), (mean, contrast) = (ground_statistics(x.source[rows], masks) for x in (ours, theirs))
        errors[name] = np.abs(our_mean - mean).max(), our_contrast / contrast
    return errors


def copy_mse(task_id: str, episodes: int) -> float:
    """SVIB's summed squared error of predicting that nothing changes."""
    errors = []
    for batch in svibjax.make(task_id, split="test").epoch(200, episodes=episodes):
        difference = (np.asarray(batch.source, np.float32) - np.asarray(batch.target)) / 255
        errors.append((difference**2).sum(axis=(1, 2, 3))[np.asarray(batch.present)])
    return float(np.concatenate(errors).mean())


def main(data: Path, sheet: Path | None = None, episodes: int = 2000, split: str = "Test") -> None:
    """Measure fidelity.

    Args:
        data: The folder that holds SVIB's dSprites, CLEVR and CLEVRTex.
        sheet: A PNG file for published images above ours.
        episodes: Generated test episodes for each copy-the-source figure; 0 leaves those out.
        split: The published folders to compare with. Tune on Train only.
    """
    use_all_cores()
    panels = []
    for world in PUBLISHED_COPY_MSE:
        theirs = load_frames(data, world, split)
        compound = has_shape(world, theirs, *COMPOUND)
        for quality in ("default",) if world == "dsprites" else ("default", "high"):
            ours = render_again(world, theirs, quality)
            scores = psnr(ours.source, theirs.source)
            print(f"{world} {quality}, {len(scores)} frames: PSNR {scores.mean():.1f} dB")
            if world == "clevr":
                print(f"  without the monkey {scores[~compound.any(axis=1)].mean():.1f} dB")
            if world != "dsprites":
                iou = mask_iou(ours.source_mask, theirs.source_mask)
                print(f"  mask IoU: simple {iou[~compound].mean():.3f}, monkey and teapot {iou[compound].mean():.3f}")
            if world == "clevrtex":
                for name, (levels, ratio) in ground_errors(ours, theirs).items():
                    print(f"  {name:14} mean colour within {levels:4.1f} levels, contrast × {ratio:.2f}")
            if quality == "default":
                rows = np.unique(theirs.ground, return_index=True)[1] if "ground" in theirs else np.arange(8) * 13
                for name, frames in (("published", theirs), ("svibjax", ours)):
                    panels.append((f"{world}, {name}", [Tile("", frames.source[row][None]) for row in rows]))
    if sheet:
        write_sheet(sheet, panels)
    for world, published in PUBLISHED_COPY_MSE.items() if episodes else ():
        for rule, expected in zip(RULES, published, strict=True):
            measured = copy_mse(f"svib/{world}/{rule}", episodes)
            print(f"{world} {rule}: copy MSE {measured:.0f}, published {expected} ({measured / expected - 1:+.0%})")


if __name__ == "__main__":
    tyro.cli(main)
