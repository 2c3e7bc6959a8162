"""Read the material libraries of an OBJ file, which trimesh parses, and paint surfaces with their materials."""

import re

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.meshes.formats.reading import Reading, decoded
from svibjax.renderers.meshes.formats.surfaces import Opacity, Surface, TextureMap, from_top_left
from svibjax.renderers.meshes.triangles import Wrap

_Material = dict[str, list[str]]  # for each statement, in lower case, the words that follow it

_MAP_OPTION = re.compile(
    r"-(o|s|t|mm|bm|boost|texres)((?: [-+]?[\d.]+(?:e[-+]?\d+)?(?= )){1,3}) "
    r"|-(blendu|blendv|cc|clamp|imfchan|type|colorspace) (\S+) ",
    re.IGNORECASE,
)
_OMITTED_MAPS = ("bump", "map_bump", "norm", "refl", "map_refl", "map_Ks", "map_Ns", "map_Pr", "map_Pm", "map_Ps")
_UNDRAWABLE_MAPS = ("disp", "map_disp", "decal", "map_Ke")
_NO_MATERIAL = ("", "(null)", "none", "default")  # what exporters write after `usemtl` for faces that have none


def _name_and_options(words: list[str]) -> tuple[str, dict[str, list[str]]]:
    """Split the words of a map's statement into its file's name, and the words of each option before that."""
    rest, options = " ".join(words), {}
    while option := _MAP_OPTION.match(rest):
        options[(option[1] or option[3]).lower()] = (option[2] or option[4]).lower().split()
        rest = rest[option.end() :]
    return rest.partition(" # ")[0], options


def read_materials(reading: Reading, libraries: list[str]) -> dict[str, _Material] | None:
    """Read the materials by name, or return None if there is no library to read.

    Each of `libraries` is a file's name, which may hold spaces, or several names.
    """
    from trimesh.exchange.obj import parse_mtl

    materials, has_library = dict[str, _Material](), False
    for number, library in enumerate(dict.fromkeys(filter(None, libraries))):
        names = [library] if reading.has(library) else re.split(r"(?i)(?<=\.mtl) +", library.partition(" #")[0].strip())
        is_primary = number == 0 and names == [library]
        for name in names:
            if not reading.has(name):  # exporters name a library even if there are no materials, so many are left out
                reading.omitted.add(f"colours, as {name[:200]!r} is missing")
                continue
            has_library = True
            # trimesh keeps a statement's words only if it does not know the statement, so these two get a prefix.
            text = re.sub(r"(?im)^\s*((?:map_)?Kd\s)", r"_\1", decoded(reading.companion(name, is_primary=is_primary)))
            for title, statements in parse_mtl(text).items():
                material = {key.removeprefix("_"): words for key, words in statements.items()}
                materials.setdefault(title, material)
                if "map_kd" in material:
                    reading.include(_name_and_options(material["map_kd"])[0], is_primary=is_primary)
    uncommented = {title.partition(" # ")[0]: material for title, material in materials.items()}
    return uncommented | materials if has_library else None


def _numbers(material: _Material, statement: str, default: float, count: int) -> np.ndarray:
    """The `count` numbers of a statement. One number stands for them all."""
    words = " ".join(material.get(statement.lower(), [str(default)])).partition("#")[0].split()
    try:
        return np.broadcast_to(np.array(words[:count], float), count)
    except ValueError:
        raise SvibjaxError(
            f"has a material with `{statement} {' '.join(words)[:80]}`, which cannot be drawn; "
            "give plain numbers with decimal points there, or set textures=False."
        ) from None


def _texture_map(reading: Reading, words: list[str], uv: np.ndarray) -> TextureMap:
    """The map that the words of a statement such as `map_Kd` describe."""
    name, options = _name_and_options(words)

    def pair(option: str, default: tuple[float, float]) -> list[float]:
        given = [float(word) for word in options.get(option, [])[:2]]
        return [*given, *default[len(given) :]]

    if any(pair("t", (0, 0))):
        raise SvibjaxError(f"gives {name!r} turbulence (`-t`), which cannot be drawn; remove that option.")
    picture, (base, gain) = reading.picture(name), pair("mm", (0, 1))
    if (base, gain) != (0, 1):
        picture = picture.convert("RGB").point(lambda level: min(max(255 * base + gain * level, 0), 255))
    wrap = Wrap.CLAMP if options.get("clamp") == ["on"] else Wrap.REPEAT
    return TextureMap(picture, from_top_left(uv * pair("s", (1, 1)) + pair("o", (0, 0))), (wrap, wrap))


def _opacity(reading: Reading, material: _Material, uv: np.ndarray | None) -> Opacity | None:
    """The cut-out that a material's `map_d` makes. A material that is see-through all over is noted in `reading`."""
    if "-halo" in material.get("d", []) or _numbers(material, "d", 1, 1) < 0.95:
        reading.undrawable.add("`d` under 1")
    elif "d" not in material and 0.05 < _numbers(material, "Tr", 0, 1) < 0.95:  # exporters mean opaque by 0 or by 1
        reading.undrawable.add("`Tr`")
    if "map_d" not in material or uv is None:
        return None
    if not reading.has(name := _name_and_options(material["map_d"])[0]):
        reading.omitted.add(f"`map_d`, as {name[:200]!r} is missing")
        return None
    return Opacity("`map_d`", 1.0, _texture_map(reading, material["map_d"], uv))


def painted(
    reading: Reading, surface: Surface, uv: np.ndarray | None, materials: dict[str, _Material], name: str
) -> Surface:
    """Give a surface the material `name`. `uv` is the surface's texture coordinates [T, 3, 2], if it has any."""
    name = " ".join(name.split())
    if (material := materials.get(name, materials.get(name.partition(" # ")[0]))) is None:
        if name.casefold() not in _NO_MATERIAL:
            reading.omitted.add(f"the material {name[:200]!r}, which no .mtl file defines")
        return surface
    reading.omitted.update(f"`{statement}`" for statement in _OMITTED_MAPS if statement.lower() in material)
    reading.undrawable.update(f"`{statement}`" for statement in _UNDRAWABLE_MAPS if statement.lower() in material)
    if _numbers(material, "Ke", 0, 3).any():
        reading.undrawable.add("`Ke`")
    color, surface = _numbers(material, "Kd", 1, 3), surface._replace(opacity=_opacity(reading, material, uv))
    if "map_kd" in material and uv is not None:
        # Beside a texture, exporters write any grey from black to white as a placeholder, so only a hue tints it.
        tint = color if np.ptp(color) > 0.01 else None
        return surface._replace(colors=tint, color_map=_texture_map(reading, material["map_kd"], uv))
    if "map_kd" in material:
        reading.omitted.add("`map_Kd`, as its faces lack texture coordinates")
    if "kd" not in material:
        return surface
    return surface._replace(colors=color if surface.colors is None else surface.colors * color)
