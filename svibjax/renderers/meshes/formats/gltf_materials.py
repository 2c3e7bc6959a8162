"""Paint the primitives of a glTF file with their vertex colours and materials."""

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.renderers.meshes.formats.gltf_data import GltfData, extension
from svibjax.renderers.meshes.formats.surfaces import Opacity, Surface, TextureMap
from svibjax.renderers.meshes.triangles import Wrap

_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
_TRANSMISSION = "KHR_materials_transmission"
_WRAPS = {33071: Wrap.CLAMP, 33648: Wrap.MIRROR}
_NEAREST = 9728
_OMITTED_MAPS = {"normalTexture", "occlusionTexture", "metallicRoughnessTexture", "specularGlossinessTexture"}


def _texture_map(data: GltfData, info: Document, attributes: Document, triangles: np.ndarray) -> TextureMap | None:
    """The map that a `textureInfo` lays on a primitive's triangles, or None if they lack its coordinates."""
    transform, texture = extension(info, "KHR_texture_transform"), data.get("textures", info["index"])
    if (name := f"TEXCOORD_{transform.get('texCoord', info.get('texCoord', 0))}") not in attributes:
        data.reading.omitted.add(f"a texture, as its triangles lack {name}")
        return None
    holders = (texture, extension(texture, "EXT_texture_webp"))
    if (source := next((holder["source"] for holder in holders if "source" in holder), None)) is None:
        raise SvibjaxError(
            f"has a texture with {' and '.join(texture.get('extensions', [])) or 'no image'}, which cannot be read; "
            "export it with PNG or JPEG textures, or set textures=False."
        )
    cosine, sine = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    uv = data.values(attributes[name]) * transform.get("scale", 1) @ [[cosine, -sine], [sine, cosine]]
    sampler = data.get("samplers", texture["sampler"]) if "sampler" in texture else {}
    across, down = (_WRAPS.get(sampler.get(axis, 0), Wrap.REPEAT) for axis in ("wrapS", "wrapT"))
    uv = (uv + transform.get("offset", 0))[triangles]
    return TextureMap(data.picture(source), uv, (across, down), sampler.get("magFilter") == _NEAREST)


def _note_undrawn(data: GltfData, material: Document, model: Document) -> None:
    """Note what a material has beside its base colour. `model` is the part of it that holds that colour."""
    extensions = material.get("extensions", {}).keys() - {_GLOSSINESS, _TRANSMISSION}
    data.reading.omitted.update(extensions, _OMITTED_MAPS & {*material, *model})
    if any(material.get("emissiveFactor", [])):
        data.reading.undrawable.add("emissiveFactor")
    if extension(material, _TRANSMISSION).get("transmissionFactor"):
        data.reading.undrawable.add(_TRANSMISSION)


def painted(data: GltfData, primitive: Document, triangles: np.ndarray, surface: Surface) -> Surface:
    """Give a primitive's surface its colours. `triangles` is its vertices' numbers [T, 3]."""
    attributes, rgba = primitive["attributes"], np.ones(4)
    if is_colored := "COLOR_0" in attributes:
        colors = data.values(attributes["COLOR_0"])
        colors /= 255 if colors.max() > 2 else 1  # some exporters do not mark bytes as normalised
        rgba = np.c_[colors, np.ones(len(colors))][triangles, :4]
    if "material" not in primitive or not data.reading.textures:
        return surface._replace(colors=rgba[..., :3] if is_colored else None)
    material = data.get("materials", primitive["material"])
    glossiness = extension(material, _GLOSSINESS)
    model, prefix = (glossiness, "diffuse") if glossiness else (material.get("pbrMetallicRoughness", {}), "baseColor")
    _note_undrawn(data, material, model)
    rgba, is_colored = rgba * model.get(f"{prefix}Factor", 1), is_colored or f"{prefix}Factor" in model
    info, opacity = model.get(f"{prefix}Texture"), None
    color_map = _texture_map(data, info, attributes, triangles) if info else None
    if (mode := material.get("alphaMode")) in ("MASK", "BLEND"):
        alpha_map = color_map if color_map and color_map.picture.has_transparency_data else None
        cutoff = material.get("alphaCutoff", 0.5) if mode == "MASK" else None
        opacity = Opacity(f"alphaMode {mode}", rgba[..., 3], alpha_map, cutoff)
    return surface._replace(colors=rgba[..., :3] if is_colored else None, color_map=color_map, opacity=opacity)
