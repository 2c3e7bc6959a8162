"""Read the default scene of a glTF or GLB file, in the pose that it has before any animation."""

from collections.abc import Iterator

import numpy as np
import scipy  # it loads each of its modules on first use

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.renderers.meshes.formats.gltf_data import GltfData, extension
from svibjax.renderers.meshes.formats.gltf_materials import painted
from svibjax.renderers.meshes.formats.reading import LINES, Reading
from svibjax.renderers.meshes.formats.surfaces import Surface

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
# The prefixes of the extensions that a file may require. Materials and textures are judged where they are used.
_KNOWN = (
    *("KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_mesh_quantization", "KHR_node_visibility"),
    *("EXT_mesh_gpu_instancing", "KHR_lights_", "EXT_lights_", "KHR_animation_pointer", "KHR_xmp"),
)
_UNMOVED = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def _matrices(poses: Document) -> np.ndarray:
    """[N, 4, 4]: the transforms of a node or of its N instances, from their `translation`, `rotation` and `scale`."""
    translation, rotation, scale = (np.array(poses.get(key, value), float, ndmin=2) for key, value in _UNMOVED.items())
    linear = scipy.spatial.transform.Rotation.from_quat(rotation).as_matrix() * scale[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translation)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, translation
    return matrices


def _descendants(data: GltfData, roots: list[int]) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Each node from `roots` down, parents first: its number, its transform into the scene, and whether it shows."""
    pending, seen = [(root, np.eye(4), True) for root in reversed(roots)], set()
    while pending:
        number, transform, shows = pending.pop()
        if number in seen:
            raise ValueError(f"its node {number} has two parents, or is its own ancestor")
        seen.add(number)
        node = data.get("nodes", number)
        transform = transform @ (np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _matrices(node)[0])
        shows = shows and extension(node, "KHR_node_visibility").get("visible", True)
        yield number, transform, shows
        pending += [(child, transform, shows) for child in reversed(node.get("children", []))]


def _triangles(data: GltfData, primitive: Document, vertices: int) -> np.ndarray:
    """The vertices' numbers [T, 3] of a primitive that is a list, a strip or a fan of triangles."""
    indices = data.values(primitive["indices"])[:, 0].astype(int) if "indices" in primitive else np.arange(vertices)
    if not 0 <= indices.min(initial=0) <= indices.max(initial=0) < vertices:
        raise SvibjaxError("has faces whose vertices it lacks; export it again.")
    if (mode := primitive.get("mode", _TRIANGLES)) == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    step = np.arange(len(indices) - 2)
    if mode == _STRIP:
        return indices[np.c_[step, step + 1 + step % 2, step + 2 - step % 2]]
    return indices[np.c_[step + 1, step + 2, 0 * step]]


def _morphed(data: GltfData, primitive: Document, name: str, weights: list[float]) -> np.ndarray:
    """One attribute of a primitive's vertices, with its morph targets added by their weights."""
    targets = zip(primitive.get("targets", []), weights, strict=False)
    moves = [weight * data.values(target[name]) for target, weight in targets if weight and name in target]
    return np.sum([data.values(primitive["attributes"][name]), *moves], axis=0)


def _skinning(data: GltfData, skin: Document, attributes: Document, placed: dict[int, np.ndarray]) -> np.ndarray:
    """[V, 4, 4]: each vertex's transform, which is a blend of its joints' transforms."""
    joints = np.array([placed[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ data.values(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[: len(joints)].swapaxes(1, 2)
    sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
    numbers, weights = (np.hstack([data.values(attributes[kind + n]) for n in sets]) for kind in ("JOINTS", "WEIGHTS"))
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-9)
    return np.einsum("vj,vjab->vab", weights, joints[numbers.astype(int)])


def _surface(data: GltfData, primitive: Document, weights: list[float], transforms: np.ndarray) -> Surface:
    """The surface of N copies of a primitive. `transforms` is [N, 1, 4, 4], or [N, V, 4, 4] for V skinned vertices."""
    points = _morphed(data, primitive, "POSITION", weights)
    triangles = _triangles(data, primitive, len(points))
    data.reading.count(len(transforms) * len(triangles))
    used = np.zeros(len(points), bool)
    used[triangles] = True
    # Primitives often share one large accessor, so only the vertices that this one uses are transformed.
    transforms = transforms[:, used] if transforms.shape[1] > 1 else transforms
    linear, copies = transforms[..., :3, :3], np.arange(len(transforms))[:, None, None]
    is_mirrored = np.linalg.det(linear).mean(axis=1) < 0
    triangles = np.where(is_mirrored[:, None, None], triangles[:, ::-1], triangles)
    triangles_of_used = (np.cumsum(used) - 1)[triangles]

    def at_corners(matrices: np.ndarray, vectors: np.ndarray, shift: np.ndarray | float = 0.0) -> np.ndarray:
        moved = np.einsum("...ij,...j->...i", matrices, vectors[used]) + shift
        return moved[copies, triangles_of_used].reshape(-1, 3, 3)

    normals = None
    if "NORMAL" in primitive["attributes"]:
        cofactors = np.cross(np.roll(linear, -1, axis=-2), np.roll(linear, -2, axis=-2))
        normals = at_corners(cofactors, _morphed(data, primitive, "NORMAL", weights))
    surface = Surface(at_corners(linear, points, transforms[..., :3, 3]), normals)
    return painted(data, primitive, triangles.reshape(-1, 3), surface)


def _node_surfaces(data: GltfData, number: int, placed: dict[int, np.ndarray]) -> Iterator[Surface]:
    """The surfaces of a node's mesh. `placed` has each node's transform into the scene."""
    node = data.get("nodes", number)
    mesh, instances = data.get("meshes", node["mesh"]), extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
    poses = _matrices({key: data.values(instances[key.upper()]) for key in _UNMOVED if key.upper() in instances})
    for primitive in mesh["primitives"]:
        attributes, transforms = primitive["attributes"], (placed[number] @ poses)[:, None]
        if primitive.get("mode", _TRIANGLES) not in (_TRIANGLES, _STRIP, _FAN):
            data.reading.omitted.add(LINES)
        elif "POSITION" in attributes:
            if "skin" in node and "JOINTS_0" in attributes:  # the joints alone place a skinned mesh
                transforms = _skinning(data, data.get("skins", node["skin"]), attributes, placed)[None]
            yield _surface(data, primitive, node.get("weights") or mesh.get("weights", []), transforms)


def read_gltf(reading: Reading) -> list[Surface]:
    """Read a glTF or GLB file as one surface for each primitive of each node."""
    data = GltfData(reading)
    if unknown := [name for name in data.tree.get("extensionsRequired", []) if not name.startswith(_KNOWN)]:
        remedy = "without compression" if "compression" in unknown[0] else "without that extension"
        raise SvibjaxError(f"requires {unknown[0][:80]}, which cannot be read; export it {remedy}.")
    children = {child for node in data.all("nodes") for child in node.get("children", [])}
    roots = [number for number in range(len(data.all("nodes"))) if number not in children]
    scene = data.get("scenes", data.tree.get("scene", 0)).get("nodes", []) if data.all("scenes") else roots
    shown = [*_descendants(data, scene)]
    # A skin's joints may lie outside the scene.
    nodes = [*_descendants(data, roots), *shown] if data.all("skins") else shown
    placed = {number: transform for number, transform, _ in nodes}
    meshes = [number for number, _, shows in shown if shows and "mesh" in data.get("nodes", number)]
    return [surface for number in meshes for surface in _node_surfaces(data, number, placed)]
