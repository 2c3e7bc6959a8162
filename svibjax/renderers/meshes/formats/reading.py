"""The state of reading one mesh file: the files that it names, their hashes, and the features that are not drawn."""

import contextlib
import hashlib
import io
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.renderers.shading.images import IMAGE_ERRORS, check_picture

MAX_FILE_BYTES = 2**27
MAX_FILE_TRIANGLES = 2_000_000
URL = re.compile(r"[a-z][a-z\d+.-]+://", re.I)
LINES = "its lines and points"


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise FileNotFoundError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it has over {MAX_FILE_BYTES >> 20} MB")
    return path.read_bytes()


def _folded(name: str) -> list[str]:
    return name.casefold().split()


def decoded(content: bytes) -> str:
    """The text of a file, with each line ended by a line feed."""
    from trimesh.util import decode_text

    return decode_text(content).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") + "\n"


@contextlib.contextmanager
def _needed(name: str) -> Iterator[None]:
    """Turn a failure to read a file that the mesh names into an error that names it too."""
    try:
        yield
    except IMAGE_ERRORS as error:
        cause = "it is no image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise SvibjaxError(
            f"needs {name[:200]!r}, and {cause}; put a sound copy beside it. "
            "If that is a texture or a material, textures=False does without."
        ) from None


class Reading:
    """One mesh file as it is being read.

    A reader refuses a file by a `SvibjaxError` whose message continues a sentence that starts with the file's path.

    Attributes:
        content: The file's bytes.
        textures: Whether to read materials and images.
        omitted: The other features of the file that are not drawn, each as a noun phrase.
        undrawable: The features without which a surface has the wrong colour or shape, such as transparency or glow.
    """

    def __init__(self, path: Path, textures: bool) -> None:
        self.content, self.textures = _read(path), textures
        self.omitted, self.undrawable = set[str](), set[str]()
        self._folder, self._triangles = path.parent, 0
        self._hashes, self._primary_hashes = set[str](), set[str]()
        self._pictures: dict[bytes, Image.Image] = {}

    def count(self, triangles: int) -> None:
        """Count some more of the file's triangles against the limit, before memory is spent on them."""
        self._triangles += triangles
        if self._triangles > MAX_FILE_TRIANGLES:
            raise SvibjaxError(
                f"has at least {self._triangles:,} triangles; simplify it to {MAX_FILE_TRIANGLES:,} or fewer."
            )

    def _find(self, name: str) -> Path:
        """Find the local file that the mesh means by `name`.

        A model made on another machine may use backslashes, another letter case, or its author's own folders.
        """
        if URL.match(name := name.strip().strip('"')):
            raise ValueError("it is a URL, and none is followed")
        written = [PureWindowsPath(each) for each in (name, urllib.parse.unquote(name))]
        paths = [self._folder / each.as_posix() for each in written if not each.anchor]
        folders = [path.parent for path in paths] + [self._folder / each for each in ("", "textures", "Textures")]
        names = [_folded(each.name) for each in written]
        alike = (path for folder in folders for path in sorted(folder.glob("*")) if _folded(path.name) in names)
        return next(filter(Path.is_file, paths), None) or next(alike, self._folder / written[0].name)

    def has(self, name: str) -> bool:
        """Whether a file that the mesh names exists."""
        with _needed(name):
            return self._find(name).is_file()

    def companion(self, name: str, *, is_primary: bool = True) -> bytes:
        """Read a file that the mesh names, and include it in `digests`."""
        with _needed(name):
            content = _read(self._find(name))
        self._hashes.add(found := hashlib.sha256(content).hexdigest())
        if is_primary:
            self._primary_hashes.add(found)
        return content

    def include(self, name: str, *, is_primary: bool = True) -> None:
        """Include a file in `digests` if it can be read. The mesh may name files that drawing does not need."""
        with contextlib.suppress(SvibjaxError):
            self.companion(name, is_primary=is_primary)

    def picture(self, name: str, content: bytes | None = None) -> Image.Image:
        """Decode the image file `name`, or the embedded image `content`. Equal files give one object."""
        content = self.companion(name, is_primary=False) if content is None else content
        if content not in self._pictures:
            with _needed(name):
                check_picture(picture := Image.open(io.BytesIO(content)))
            self._pictures[content] = picture
        return self._pictures[content]

    def digests(self) -> tuple[str, str]:
        """One SHA-256 of the file and of all those that it names, and one of the file and of its primary ones.

        Tasks that were stored by svibjax 0.2 hold the second. It leaves out opacity maps, the material libraries after
        an OBJ file's first, and the textures before a PLY file's last.
        """
        own = hashlib.sha256(self.content).hexdigest()
        whole, primary = (
            hashlib.sha256("".join([own, *sorted(hashes)]).encode()).hexdigest() if hashes else own
            for hashes in (self._hashes, self._primary_hashes)
        )
        return whole, primary
