"""Image textures: reading them, building their mipmaps, and sampling them with trilinear filtering."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageOps

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.types import PathLike
from svibjax.kernels import ops
from svibjax.kernels.tables import ConstantTable
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, clamp, larger, mix, nearest_integer, smaller, total
from svibjax.renderers.shading.encoding import decode_srgb

MAX_SIDE = 2048
MAX_FILE_PIXELS = 8192**2
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
_MOST_ENLARGEMENT = 64


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class ImageTexture:
    """An image with its mipmaps, for `Material(texture=)` or `make_scene(background=)`. `load_texture` makes one.

    Textures compare by content. To JAX a texture is static, so it is a constant of the programs that draw it, and has
    no gradient.

    Attributes:
        digest: The SHA-256 of the texels.
        side: The side of the largest mip level, which is a power of two. Every image is stored as a square.
        aspect: The original picture's width over its height.
        texels: All mip levels, largest first, as flat int32. The four bytes of a texel are the square roots of the four
            channels that `of` describes.

    Examples:
        >>> import numpy as np
        >>> from svibjax import renderers as r
        >>> pixels = np.zeros((20, 40, 3), np.uint8)
        >>> texture = r.load_texture(pixels)
        >>> texture.side, texture.aspect
        (64, 2.0)
        >>> texture == r.load_texture(pixels.copy())
        True
    """

    digest: str
    side: int
    aspect: float
    texels: np.ndarray = dataclasses.field(compare=False, repr=False)

    @staticmethod
    def of(channels: np.ndarray, aspect: float = 1.0) -> "ImageTexture":
        """Build a texture and its mipmaps from linear channels.

        Args:
            channels: [S, S, 4] from 0 to 1, where S is a power of two. The first three are linear RGB. The fourth is
                half of the "shade", a factor by which the finishes of catalogue objects add the part's own tint.
            aspect: The width over the height at which the image is to be shown.

        Returns:
            The texture.
        """
        levels = [channels.astype(np.float32)]
        while (half := len(levels[-1]) // 2) > 0:
            levels.append(levels[-1].reshape(half, 2, half, 2, 4).mean(axis=(1, 3)))
        roots = np.sqrt(np.concatenate([level.reshape(-1, 4) for level in levels]).clip(0, 1))
        texels = np.rint(roots * 255).astype(np.uint8).view("<i4").ravel()
        return ImageTexture(hashlib.sha256(texels.tobytes()).hexdigest(), len(channels), aspect, texels)


def check_picture(picture: Image.Image) -> None:
    """Raise `ValueError` if a picture is too large or has 32-bit pixels. It does not decode the picture."""
    if math.prod(picture.size) > MAX_FILE_PIXELS:
        raise ValueError(f"it has {picture.width:,} × {picture.height:,} pixels, and the limit is 8,192 × 8,192")
    if picture.mode in ("I", "F"):
        raise ValueError("it has 32 bits a pixel, whose range is unknown")


def texture_of(picture: Image.Image, max_side: int, *, is_pixelated: bool = False) -> ImageTexture:
    """Convert an sRGB picture to a texture whose side is at most `max_side`. Alpha is ignored.

    If `is_pixelated`, a small picture is first enlarged, so that its pixels stay sharp squares under smooth filtering.
    """
    check_picture(picture)
    if picture.mode.startswith("I;16"):  # Pillow would clip it at 255
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    if is_pixelated and (factor := min(max_side // max(picture.size), _MOST_ENLARGEMENT)) > 1:
        picture = picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    side = min(2 ** (max(picture.size) - 1).bit_length(), 2 ** (max_side.bit_length() - 1))
    to_linear = decode_srgb(np.arange(256) / 255)
    bands = [
        np.asarray(Image.fromarray(to_linear[np.asarray(band)]).resize((side, side), Image.Resampling.HAMMING))
        for band in picture.convert("RGBA").split()[:3]
    ]
    return ImageTexture.of(np.stack([*bands, np.zeros((side, side))], axis=-1), picture.width / picture.height)


def load_texture(source: PathLike | Image.Image | np.ndarray, *, max_side: int = 512) -> ImageTexture:
    """Read an image for use as `Material(texture=)` or `make_scene(background=)`.

    Args:
        source: The path of an sRGB image, a Pillow image, or a uint8 array [H, W, 3]. Alpha is ignored.
        max_side: The greatest side of the texture in pixels, up to 2,048. It is rounded down to a power of two, and a
            larger image is shrunk to it.

    Returns:
        An `ImageTexture`.

    Raises:
        SvibjaxError: If the file cannot be read, the image has over 8,192 × 8,192 pixels or 32-bit channels, or the
            array has another dtype or shape.

    Examples:
        >>> from svibjax import renderers as r
        >>> moss = r.load_texture("moss.png")
        >>> ground = r.Ground(r.Material(color=1.0, texture=moss, texture_scale=0.5))
        >>> moss.side
        16
    """
    max_side = check_integer("max_side", max_side, 1, MAX_SIDE)
    if not isinstance(source, Image.Image) and hasattr(source, "shape"):
        pixels = np.asarray(source)
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((3,), (4,)) or not pixels.size:
            raise SvibjaxError(f"The texture is {pixels.dtype}{list(pixels.shape)}; give uint8[H, W, 3], or a path.")
        source = Image.fromarray(pixels)
    try:
        if isinstance(source, Image.Image):
            return texture_of(source, max_side)
        with Image.open(Path(source).expanduser()) as picture:
            check_picture(picture)
            return texture_of(ImageOps.exif_transpose(picture), max_side)
    except IMAGE_ERRORS as error:
        raise SvibjaxError(
            f"Cannot read the texture {source}: {error}. Name a PNG or JPEG file on this machine."
        ) from None


class Atlas:
    """Several images in one constant table, so that a shader can choose among them by a traced number.

    Attributes:
        handles: Each image's handle: an int32 with the offset of its first texel, and in the low 4 bits log2 of its
            side.
        aspects: Each image's width over its height.
    """

    def __init__(self, images: Sequence[ImageTexture]) -> None:
        starts = np.cumsum([0, *(len(image.texels) for image in images)])
        if starts[-1] >= 2**27:
            raise SvibjaxError("The scene's textures take over 512 MB; load fewer, or with a smaller max_side.")
        self._texels = ConstantTable(np.concatenate([image.texels for image in images]))
        handles = [start << 4 | image.side.bit_length() - 1 for start, image in zip(starts, images, strict=False)]
        self.handles = ConstantTable(np.array(handles, np.int32))
        self.aspects = ConstantTable(np.array([image.aspect for image in images], np.float32))

    def sample(
        self, handle: Scalar, u: Scalar, v: Scalar, blur: Scalar, *, tiles: Scalar | tuple[Scalar, Scalar] = True
    ) -> tuple[Vec, Scalar]:
        """Sample an image with trilinear filtering.

        Args:
            handle: The image's entry in `handles`.
            u: The position across the image, from 0 at the left to 1 at the right.
            v: The position down the image, from 0 at the top to 1 at the bottom.
            blur: The width to average over, in the units of u and v. It chooses the mip levels.
            tiles: True repeats the image beyond its edges, and False clamps to them. A pair gives that for u
                and for v.

        Returns:
            The linear colour, and the shade, which is a factor on the part's tint (see `ImageTexture.of`).
        """
        start, octaves, tiles = handle >> 4, handle & 15, tiles if isinstance(tiles, tuple) else (tiles, tiles)
        texels = ops.stop_gradient(larger(blur * (1 << octaves).astype(np.float32), 1.0))
        # Read as an integer and rescaled, a float's bits give its log2 to within 0.09.
        level = ops.bitcast(texels).astype(np.float32) * 2.0**-23 - 127
        level = clamp(level, 0.0, octaves.astype(np.float32))
        finer = nearest_integer(ops.floor(level))
        fine, coarse = (
            self._bilinear(start, octaves, each, u, v, tiles) for each in (finer, smaller(finer + 1, octaves))
        )
        red, green, blue, shade = (mix(*pair, level - ops.floor(level)) for pair in zip(fine, coarse, strict=True))
        return Vec(red, green, blue) * 255.0**-2, shade * (2 * 255.0**-2)

    def _bilinear(
        self, start: Scalar, octaves: Scalar, level: Scalar, u: Scalar, v: Scalar, tiles: tuple[Scalar, Scalar]
    ) -> list[Scalar]:
        """Sample the four channels of one mip level bilinearly. `octaves` is log2 of the image's side."""
        shift = octaves - level
        side, width = 1 << shift, (1 << shift).astype(np.float32)
        # Skip the larger levels. They hold 4^shift × (4 + 16 + ...) texels, which is a run of 0101... in binary.
        start += 0x55555555 & (4 << 2 * octaves) - (4 << 2 * shift)

        def taps(place: Scalar, repeats: Scalar) -> list[tuple[Scalar, Scalar]]:
            place = ops.where(
                repeats, (place - ops.floor(place)) * width - 0.5, clamp(place * width - 0.5, 0.0, width - 1)
            )
            low = ops.floor(place)
            first = nearest_integer(low)
            return [(first & side - 1, 1 - (place - low)), (first + 1 & side - 1, place - low)]

        words = [
            (self._texels[start + (row << shift) + column], down * across)
            for row, down in taps(v, tiles[1])
            for column, across in taps(u, tiles[0])
        ]
        return [
            total((word >> bits & 255).astype(np.float32) ** 2 * weight for word, weight in words)
            for bits in (0, 8, 16, 24)
        ]
