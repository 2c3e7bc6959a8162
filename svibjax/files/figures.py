"""Draw a Matplotlib figure and save it as a PNG or PDF file."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from svibjax.core.errors import SvibjaxError
from svibjax.files.output import read_bounded, write_file
from svibjax.files.pictures import check_replaceable
from svibjax.files.stores import is_remote

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_PDF = 2**26
_SETTINGS = {
    # Labels contain names from users' files, so a dollar sign must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType, since many publishers refuse Matplotlib's Type 3 fonts
}


def check_figure_path(path: Path, signature: str, flag: str) -> None:
    """Refuse a figure's path unless it ends in .png or .pdf, and is free or holds a figure with this signature.

    `flag` is the option that gave the path, for the error message.
    """
    if path.suffix.lower() == ".png":
        return check_replaceable(path, signature, flag)
    if path.suffix.lower() != ".pdf":
        raise SvibjaxError(f"{path} does not end in .png or .pdf; those are a plot's formats, so name it that way.")
    is_taken = path.exists() if is_remote(path) else os.path.lexists(path)
    if is_taken and not (path.is_file() and f"/Creator ({signature})".encode() in read_bounded(path, _LARGEST_PDF)):
        raise SvibjaxError(f"{path} exists and is no {signature}, so it was left alone; choose another {flag}.")


@contextlib.contextmanager
def drawing(
    path: Path, inches: tuple[float, float], signature: str = "svibjax plot", *, with_pdf: bool = False
) -> Iterator["Figure"]:
    """Yield an empty figure, and write it to `path` when the block ends.

    Args:
        path: The file to write: a PDF if it ends in .pdf, and otherwise a PNG.
        inches: The figure's width and height.
        signature: Stored in the file's metadata. `check_figure_path` reads it to recognise our own plots.
        with_pdf: Whether to write a PDF of the same name beside the PNG.
    """
    # Imported here because importing Matplotlib would slow the start of every command.
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_SETTINGS):  # type: ignore[arg-type]
        figure = Figure(inches, layout="constrained")
        yield figure
        for file in (path, *[path.with_suffix(".pdf")] * with_pdf):
            buffer = io.BytesIO()
            if file.suffix.lower() == ".pdf":
                figure.savefig(buffer, format="pdf", metadata={"Creator": signature, "CreationDate": None})
            else:
                figure.savefig(buffer, format="png", dpi=110, metadata={"Software": signature})
            figure.set_layout_engine("none")  # the layout is slow, and the second file can keep it
            write_file(file, buffer.getvalue())
