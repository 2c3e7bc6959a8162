"""Decode and encode MP4 files with PyAV."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from svibjax.core.errors import SvibjaxError


def _library() -> Any:
    try:
        import av
    except ImportError:
        raise SvibjaxError("Video needs PyAV; in the clone, run pip install '.[video]'.") from None
    return av


def mp4(frames: Sequence[np.ndarray], frames_per_second: int) -> bytes:
    """Encode RGB images [H, W, 3] as an H.264 video that every decoder reads, with little loss.

    That codec needs even sides, so an odd side gets its last row or column twice.
    """
    av, file, (height, width, _) = _library(), io.BytesIO(), frames[0].shape
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=frames_per_second, options={"crf": "10", "preset": "veryfast"})
        stream.height, stream.width, stream.pix_fmt = height + height % 2, width + width % 2, "yuv420p"
        for frame in frames:
            even = np.pad(frame, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


def read_frames(path: Path, numbers: set[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number and RGB pixels of each frame in `numbers`, counted from 0, in one pass over an MP4 file."""
    av, last, count = _library(), max(numbers), 0
    try:
        # Naming the format stops FFmpeg from treating the file as a playlist and opening other files.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            for frame in container.decode(video=0) if container.streams.video else ():
                if count in numbers:
                    yield count, frame.to_ndarray(format="rgb24")
                if count == last:
                    return
                count += 1
    except (OSError, av.FFmpegError) as error:
        raise SvibjaxError(f"Cannot read the video {path}: {error.strerror or error}. Restore the file.") from None
    raise SvibjaxError(f"{path} has {count:,} frames, and its annotations use frame {last:,}; restore the file.")
