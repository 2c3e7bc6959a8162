"""The JSON of a glTF or GLB file, and its buffers, accessors and images. pygltflib unpacks a GLB file."""

import base64
import json
import urllib.parse

import numpy as np
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.renderers.meshes.formats.reading import MAX_FILE_TRIANGLES, Reading, decoded

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def extension(holder: Document, name: str) -> Document:
    """The JSON of one extension of a glTF object. It is empty if the object lacks the extension."""
    return holder.get("extensions", {}).get(name, {})


def _tree(text: str) -> Document:
    """Parse glTF's JSON, in which an integer may be written as 1.0."""
    return json.loads(
        text, parse_float=lambda word: int(x) if (x := float(word)).is_integer() and abs(x) < 2**53 else x
    )


def _unpacked(content: bytes) -> tuple[Document, bytes]:
    """A file's JSON, and its binary chunk if it is a GLB file."""
    if not content.startswith(b"glTF"):
        return _tree(decoded(content)), b""
    if content[4:5] == b"\1":
        return {"asset": {"version": "1.0"}}, b""
    if len(content) < int.from_bytes(content[8:12], "little"):
        raise SvibjaxError("is cut short; copy or export it again.")
    import pygltflib

    class Container(pygltflib.GLTF2):
        """Keeps the JSON as it is. pygltflib's own records lack a node's `weights`, and take seconds to build."""

        @classmethod
        def from_json(cls, text: str, **_: object) -> "Container":
            return cls(extras=_tree(text))

    container = Container.load_from_bytes(content)
    return container.extras, container.binary_blob() or b""


class GltfData:
    """A glTF 2.0 file, whose JSON is `tree`."""

    def __init__(self, reading: Reading) -> None:
        self.reading, (self.tree, self._chunk) = reading, _unpacked(reading.content)
        if not (version := str(self.tree.get("asset", {}).get("version", "2.0"))).startswith("2"):
            raise SvibjaxError(f"is glTF {version[:20]}, which cannot be read; convert it to glTF 2.0.")
        self._buffers = [self._content(each["uri"]) if "uri" in each else self._chunk for each in self.all("buffers")]
        for image in self.all("images") if reading.textures else ():
            if not image.get("uri", "data:").startswith("data:") and image.get("mimeType") != "image/ktx2":
                reading.include(image["uri"])
        self._pictures: dict[int, Image.Image] = {}

    def all(self, kind: str) -> list[Document]:
        """The file's objects of one kind, such as "nodes"."""
        return self.tree.get(kind, [])

    def get(self, kind: str, index: int) -> Document:
        """One of the file's objects."""
        if not isinstance(index, int) or not 0 <= index < len(self.all(kind)):
            raise ValueError(f"it refers to {kind}[{index!r}], which it lacks")
        return self.all(kind)[index]

    def _content(self, uri: str) -> bytes:
        if not uri.startswith("data:"):
            return self.reading.companion(uri)
        kind, _, data = uri.partition(",")
        return (base64.b64decode if kind.endswith(";base64") else bytes)(urllib.parse.unquote_to_bytes(data))

    def _view(self, index: int) -> memoryview:
        view = self.get("bufferViews", index)
        content = memoryview(self._buffers[view["buffer"]])[view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(content) < view["byteLength"]:
            raise SvibjaxError("has a buffer that is cut short; copy or export it again.")
        return content

    def _rows(self, place: Document, count: int, width: int, component: int) -> np.ndarray:
        """[count, width]: the values that start at the `bufferView` and `byteOffset` of `place`."""
        dtype, stride = np.dtype(_COMPONENTS[component]), self.get("bufferViews", place["bufferView"]).get("byteStride")
        strides = stride or width * dtype.itemsize, dtype.itemsize
        return np.ndarray((count, width), dtype, self._view(place["bufferView"]), place.get("byteOffset", 0), strides)

    def values(self, index: int) -> np.ndarray:
        """The values [count, width] of an accessor, as floats."""
        accessor = self.get("accessors", index)
        count, width, component = accessor["count"], _WIDTHS[accessor["type"]], accessor["componentType"]
        if count > 3 * MAX_FILE_TRIANGLES:
            self.reading.count(-(-count // 3))
        is_stored = "bufferView" in accessor
        values = self._rows(accessor, count, width, component).astype(float) if is_stored else np.zeros((count, width))
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], sparse["count"], 1, sparse["indices"]["componentType"])
            values[rows[:, 0]] = self._rows(sparse["values"], sparse["count"], width, component)
        if accessor.get("normalized") and component != 5126:
            return np.maximum(values / np.iinfo(_COMPONENTS[component]).max, -1)
        return values

    def picture(self, index: int) -> Image.Image:
        """One of the file's images."""
        if index not in self._pictures:
            image = self.get("images", index)
            uri = image.get("uri", "data:")
            content = bytes(self._view(image["bufferView"])) if "bufferView" in image else self._content(uri)
            self._pictures[index] = self.reading.picture(f"image {index}" if uri.startswith("data:") else uri, content)
        return self._pictures[index]
