"""Encode a clip's pixels as the image files of a Kubric worker, in Kubric's conventions."""

import colorsys
import io

import numpy as np
from PIL import Image

from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.pictures import png

_FAR = 1000.0  # the far limit of Kubric's camera, which stands for the sky
_TOP = np.iinfo(np.uint16).max
# Black for the background, and then hues that lie far apart.
_PALETTE = bytes(3) + bytes(
    round(255 * part) for n in range(255) for part in colorsys.hsv_to_rgb(0.382 * n % 1, 0.7, 1)
)


def _saved(image: Image.Image, kind: str, **options: object) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _palette_png(ids: np.ndarray) -> bytes:
    (image := Image.fromarray(ids)).putpalette(_PALETTE)
    return _saved(image, "PNG", compress_level=3)


def _as_16_bits(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 65535."""
    return np.rint(np.clip((values - low) * (_TOP / (high - low)), 0, _TOP)).astype(np.uint16)


def _distances(clip: Record) -> np.ndarray:
    """Convert depth along the camera's axis to the distance from the camera's centre."""
    (focal, _, center_x), (_, _, center_y), _ = clip.intrinsics[0]
    rows, columns = np.indices(clip.frames_depth.shape[1:], np.float32) + 0.5
    slants = np.sqrt(1 + ((columns - center_x) ** 2 + (rows - center_y) ** 2) / focal**2)
    return np.minimum(clip.frames_depth * slants, _FAR).astype(np.float32)


def layer_files(clip: Record, segmentations: np.ndarray) -> tuple[dict[str, bytes], Document]:
    """The image files of a clip by name, and the contents of `data_ranges.json`, which decode its flow."""
    deep = {
        "normal": _as_16_bits(clip.frames_normals, -1, 1),
        "object_coordinates": _as_16_bits(clip.frames_object_coordinates, 0, 1),
    }
    # Kubric's backward flow is the motion since the frame before, so it has the same sign as its forward flow.
    ranges, flows = {}, {"forward_flow": clip.frames_forward_flow, "backward_flow": -clip.frames_backward_flow}
    for name, flow in flows.items():
        low = float(flow.min())
        high = max(float(flow.max()), low + 1)
        ranges[name] = {"min": low, "max": high}
        deep[name] = np.pad(_as_16_bits(flow[..., ::-1], low, high), [(0, 0)] * 3 + [(0, 1)])
    files = {}
    for time, depth in enumerate(_distances(clip)):
        files[f"rgba_{time:05d}.png"] = png(clip.frames[time], "RGBA")
        files[f"segmentation_{time:05d}.png"] = _palette_png(segmentations[time])
        files[f"depth_{time:05d}.tiff"] = _saved(Image.fromarray(depth), "TIFF")
        files |= {f"{name}_{time:05d}.png": png(layer[time]) for name, layer in deep.items()}
    return files, ranges
