"""A command owns its process, so it may tune the C library's allocator."""

import ctypes
import platform

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


def keep_freed_memory() -> None:
    """glibc gives a thread's empty heap back to the kernel, and each batch would then fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TOP_PAD, 2**27)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
