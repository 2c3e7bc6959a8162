"""References to a user's mesh and image files. Each has the file's hash, so that a changed file is refused.

A task holds these references in place of the files' contents, and reads the files again only to render.
"""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.meshes.files import SUFFIXES, MeshFile, read_mesh
from svibjax.renderers.shading.images import ImageTexture, load_texture

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".tga", ".gif")


def is_mesh_file(name: object) -> bool:
    return isinstance(name, str) and name.casefold().endswith(SUFFIXES)


def is_image_file(name: object) -> bool:
    return isinstance(name, str) and name.casefold().endswith(IMAGE_SUFFIXES)


class Source(NamedTuple):
    """A reference to one mesh or image file.

    Attributes:
        file: The path, relative to a folder. The folder is passed separately, so that it may move.
        sha256: The hash that the file must have, or None to accept any content.
        up: The mesh's axis that points up, as for `load_mesh`.
        front: The mesh's axis that points forward, as for `load_mesh`.
        textures: Whether to read the mesh's materials and images.
    """

    file: str
    sha256: str | None = None
    up: str | None = None
    front: str | None = None
    textures: bool = True

    def _path(self, folder: str) -> Path:
        return Path(folder) / Path(self.file.replace("\\", "/")).expanduser()

    def _check(self, folder: str, *found: str) -> None:
        """Raise an error if the hash that this source records is not among those that were `found`."""
        if self.sha256 not in (None, *found):
            raise SvibjaxError(
                f"{self._path(folder)}, or a file that it names, has changed since the task was made; "
                "restore it, or make the task again and write to another folder."
            )

    def read_mesh(self, folder: str) -> MeshFile:
        read = read_mesh(self._path(folder), self.up, self.front, self.textures)
        self._check(folder, read.sha256, read.primary_sha256)
        return read

    def read_image(self, folder: str) -> tuple[ImageTexture, str]:
        """Read the file as a texture, and return the texture and the file's SHA-256."""
        image = load_texture(self._path(folder))
        self._check(folder, found := hashlib.sha256(self._path(folder).read_bytes()).hexdigest())
        return image, found

    @staticmethod
    def of(file: object, keys: dict) -> "Source":
        """Make a source from a file name and a TOML table, ignoring the keys that are not fields of `Source`."""
        given = {name: keys[name] for name in Source._fields[1:] if keys.get(name) is not None}
        for name, value in ({"file": file} | given).items():
            if not isinstance(value, bool if name == "textures" else str):
                wanted = "true or false" if name == "textures" else "text in quotes"
                raise SvibjaxError(f"{name} is {value!r}; give {wanted}.")
        return Source(str(file), **given)


@functools.lru_cache(maxsize=256)
def pinned_mesh(source: Source, folder: str) -> MeshFile:
    """Read a mesh, and cache it. The source's hash fixes the content, so the cache cannot go stale."""
    return source.read_mesh(folder)


@functools.lru_cache(maxsize=256)
def pinned_image(source: Source, folder: str) -> ImageTexture:
    """Read an image, and cache it. The source's hash fixes the content, so the cache cannot go stale."""
    return source.read_image(folder)[0]
