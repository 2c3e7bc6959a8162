"""The `World` record: its factors, and where objects, the camera and the lamps may stand."""

import dataclasses
import functools
import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from importlib import resources
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.factors import Factor, FactorSpace
from svibjax.core.splits import MAX_BINDS
from svibjax.core.types import Document, Either
from svibjax.objects.sources import Source, is_image_file, is_mesh_file
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.counts import check_counts, check_counts_apart
from svibjax.tasks.factor_worlds.values import (
    SPRITES,
    TEXTURES,
    check_colors,
    check_materials,
    check_number,
    check_shapes,
    check_sizes,
    check_table,
)

# The studio's camera and lamps. Each episode moves them at random, by up to their `JITTER` along each axis.
CAMERA = (7.4811, -6.5076, 5.3437)
CAMERA_JITTER = 0.5
FOCAL = 35 / 32
LAMPS = {"key": (6.4467, -2.9052, 4.2584), "back": (-1.1685, 2.646, 5.8157), "fill": (-4.6711, -4.0136, 3.0112)}
LAMP_JITTER = 1.0

MAX_OBJECTS = 10
# a fixed order, since JSON and TOML do not guarantee the order of keys
FACTORS = ("color", "shape", "size", "material")
WORLD_KEYS = ("objects", "factors", "ground", "spacing", "room_to_grow", "test_objects")
ASSET_KEYS = ("assets", "folder")
_MAX_ASSETS = 256
_FOLDERS = {"dsprites": "dSprites", "clevr": "CLEVR", "clevrtex": "CLEVRTex"}


@dataclasses.dataclass(frozen=True)
class World:
    """The factors of a world's objects, and the limits on where the objects may stand.

    Positions lie on a grid, so that placement is exact integer arithmetic. An offset is a position in grid steps from
    the world's centre.

    Attributes:
        name: The published world whose lamps, ground and file formats this world uses.
        space: The factors and their values.
        is_3d: Whether objects are solids in a studio, as opposed to flat sprites.
        grid: The number of grid steps in one unit of length.
        center: The x and y coordinate of the middle of the floor.
        reach: How far a position may be from `center` along each axis, in units of length, before the margin is
            subtracted.
        margin: The multiple of an object's size that is subtracted from `reach`.
        spacing: Two objects stand at least this many times the sum of their sizes apart.
        spaces_target: Whether `spacing` must hold for the sizes in the target too. It is `room_to_grow` in a
            definition.
        grounds: The materials among which each episode chooses one for its floor.
        objects: The number of object slots, which is the most objects that a scene of any split has.
        counts: The numbers of objects that a scene may have. It is empty if every scene fills all slots.
        test_counts: The numbers of objects that replace `counts` in the test split, if any.
        assets: The mesh and image files that the factors' values and the grounds name.
        asset_folder: The folder that holds the assets. It is ignored when worlds are compared.
    """

    name: str
    space: FactorSpace
    is_3d: bool = True
    grid: int = 2**12
    center: float = 0.0
    reach: float = 3.0
    margin: float = 0.0
    spacing: float = 1.0
    spaces_target: bool = False
    grounds: tuple[str, ...] = ()
    objects: int = 2
    counts: tuple[int, ...] = ()
    test_counts: tuple[int, ...] = ()
    assets: tuple[Source, ...] = ()
    asset_folder: str = dataclasses.field(default="", compare=False)

    @property
    def folder(self) -> str:
        """The name of the world's folder in the published dataset."""
        return _FOLDERS[self.name]

    @property
    def is_published(self) -> bool:
        """Whether this is one of SVIB's three worlds, unchanged."""
        return self == WORLDS[self.name]

    @property
    def is_padded(self) -> bool:
        """Whether some scenes leave slots empty. The factors of such an absent object are −1."""
        return bool(self.counts)

    @property
    def usual_counts(self) -> tuple[int, ...]:
        """The numbers of objects that a training scene may have."""
        return self.counts or (self.objects,)

    @property
    def possible_counts(self) -> tuple[int, ...]:
        """The numbers of objects that a scene of any split may have."""
        return tuple(sorted(self.usual_counts + self.test_counts))

    def with_counts(self, usual: tuple[int, ...], held_out: tuple[int, ...]) -> "World":
        """The same world with other numbers of objects, as `objects` and `test_objects` give them."""
        check_counts_apart(usual, held_out)
        counts = usual if len(usual + held_out) > 1 else ()
        return dataclasses.replace(self, objects=max(usual + held_out), counts=counts, test_counts=held_out)

    @property
    def document(self) -> Document:
        """The complete definition from which `parse_world` builds this world."""
        factors = {name: list(values) for name, values in self.space.vocabulary.items()}
        values = list(self.counts) or self.objects, factors, list(self.grounds), self.spacing, self.spaces_target
        assets = {source.file: dict(zip(Source._fields[1:], source[1:], strict=True)) for source in self.assets}
        document: Document = dict(zip(WORLD_KEYS, values, strict=False))
        document |= {"test_objects": list(self.test_counts)} if self.test_counts else {}
        return document | ({"assets": assets, "folder": self.asset_folder} if assets else {})

    def asset(self, file: str) -> Source:
        return next(source for source in self.assets if source.file == file)

    @property
    def grid_reach(self) -> int:
        return round(self.reach * self.grid)

    @functools.cached_property
    def reaches(self) -> np.ndarray:
        """For each size, how many grid steps an object may stand from the centre along each axis."""
        return self.grid_reach - self.in_steps(self.margin)

    @functools.cached_property
    def radii(self) -> np.ndarray:
        """For each size, a radius in grid steps. Two objects must be at least the sum of their radii apart."""
        return self.in_steps(self.spacing)

    def in_steps(self, multiple: float) -> np.ndarray:
        """`multiple` times each size, rounded up to grid steps."""
        sizes, scale = self.space.sizes, Fraction(str(multiple)) * self.grid
        return np.array([math.ceil(scale * Fraction(str(size))) for size in sizes], np.int32)

    def by_size(self, table: np.ndarray, factors: Either) -> Either:
        """Look up each object's entry in `table`, which has one entry for each size."""
        return array_module(factors).asarray(table)[self.space.column(factors, "size")]

    def positions(self, offsets: Either) -> Either:
        """Convert grid offsets to positions, in units of length."""
        return offsets.astype(np.float32) / self.grid + self.center

    def offsets(self, positions: Either) -> Either:
        """Convert positions to grid offsets. Rounding down keeps the quadrant of a position that is off the grid."""
        return ((positions - self.center) * self.grid // 1).astype(np.int32)


def packaged(name: str, folder: str = "factor_worlds") -> Document:
    """Read the definition `data/<name>.toml` that is shipped in the package `svibjax.tasks.<folder>`."""
    file = resources.files(f"svibjax.tasks.{folder}").joinpath(f"data/{name}.toml")
    return tomllib.loads(file.read_text("utf-8"))


def check_factors_apart(keys: Document, names: Sequence[str]) -> None:
    """Raise if one of the top-level keys `names` has landed inside a table.

    That is an easy mistake in TOML, where every key after a table's heading belongs to the table.
    """
    for table in ("factors", "properties", "assets"):
        if isinstance(held := keys.get(table), Mapping) and (strays := [key for key in names if key in held]):
            raise SvibjaxError(f"{strays[0]} is among the {table}; in TOML, move it above the line [{table}].")


def parse_factors(document: object) -> FactorSpace:
    """Check a definition's table `factors`, and put the factors in the order of `FACTORS`."""
    listed = check_table("factors", document, FACTORS)
    for name in ("shape", "size"):
        if name not in listed:
            raise SvibjaxError(f"factors.{name} is missing; list its values, or start from a published world.")
    values: Document = {"shape": check_shapes("factors.shape", listed["shape"])}
    values["size"] = check_sizes("factors.size", listed["size"], values["shape"][0] not in SPRITES)
    for name, check in (("color", check_colors), ("material", check_materials)):
        if name in listed:
            values[name] = check(f"factors.{name}", listed[name])
    space = FactorSpace(tuple(Factor(name, values[name]) for name in FACTORS if name in values))
    if space.size > MAX_BINDS:
        raise SvibjaxError(f"factors make {space.size:,} binds; list fewer values, for {MAX_BINDS:,} at most.")
    return space


def _pinned(names: Iterable[object], described: object, folder: str) -> tuple[Source, ...]:
    """The mesh and image files among `names`, each with the SHA-256 of its contents.

    `described` is the definition's table `assets`. A file is read only if that table lacks its hash, so a stored
    definition can be opened without its files.
    """
    files = sorted({str(name) for name in names if is_mesh_file(name) or is_image_file(name)})
    if len(files) > _MAX_ASSETS:
        raise SvibjaxError(f"The world names {len(files):,} files; use up to {_MAX_ASSETS}.")
    if not isinstance(described, Mapping) or described.keys() - set(files):
        raise SvibjaxError(f"assets describes what the world does not use; its keys are among: {', '.join(files)}.")
    pinned = []
    for file in files:
        source = Source.of(file, check_table(f'assets."{file}"', described.get(file, {}), Source._fields[1:]))
        found = source.sha256 or (
            source.read_mesh(folder).sha256 if is_mesh_file(file) else source.read_image(folder)[1]
        )
        pinned.append(source._replace(sha256=found))
    return tuple(pinned)


def folder_of(keys: Document) -> str:
    """The absolute path of the folder in which a definition's files and modules are sought."""
    return str(Path(str(keys.get("folder", ""))).expanduser().absolute())


def beside(document: object, path: Path | None) -> object:
    """A definition whose `folder` starts from the folder of its TOML file `path`, if it was read from one."""
    if path is None or not isinstance(document, Mapping):
        return document
    return {**document, "folder": path.parent / Path(str(document.get("folder", ""))).expanduser()}


def parse_world(keys: Document) -> World:
    """Build a world from the entries of a definition that `WORLD_KEYS` and `ASSET_KEYS` name."""
    space = parse_factors(keys.get("factors", {}))
    grounds = () if keys.get("ground", []) == [] else check_materials("ground", keys["ground"], TEXTURES)
    if space.values("shape")[0] not in SPRITES:
        world = World("clevrtex" if grounds else "clevr", space, grounds=grounds)
    elif grounds or "material" in space.names:
        key = "ground" if grounds else "factors.material"
        raise SvibjaxError(f"{key} is for 3D worlds, and factors.shape lists sprites; remove it, or use 3D shapes.")
    else:
        world = World("dsprites", space, is_3d=False, grid=2**14, center=0.5, reach=0.5, margin=0.4, spacing=0.4)
    if not isinstance(room_to_grow := keys.get("room_to_grow", True), bool):
        raise SvibjaxError(f"room_to_grow is {room_to_grow!r}; use true or false.")
    folder, names = folder_of(keys), (*space.values("shape"), *space.values("material"), *grounds)
    usual = check_counts("objects", keys.get("objects", world.objects), MAX_OBJECTS)
    held_out = check_counts("test_objects", keys["test_objects"], MAX_OBJECTS) if "test_objects" in keys else ()
    return dataclasses.replace(
        world.with_counts(usual, held_out),
        assets=_pinned(names, keys.get("assets", {}), folder),
        asset_folder=folder,
        spacing=check_number("spacing", keys.get("spacing", world.spacing), 0, 10),
        spaces_target=room_to_grow,
    )


WORLDS = {name: parse_world(packaged(name)) for name in _FOLDERS}
DSPRITES, CLEVR, CLEVRTEX = WORLDS.values()
