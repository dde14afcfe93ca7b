"""How the command manages its own process's memory. The library leaves that to its caller."""

import atexit
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from datamodules.collector import collector_paused

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
LARGEST_INT = 2**31 - 1


def reuse_freed_memory() -> None:
    """glibc returns every large tensor to the kernel, which must then fault in and clear the next
    one page by page. On CPU that can take as long as the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, LARGEST_INT)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """The collector would spend much of start-up on torch's and Lightning's objects."""
    first_time = "torch" not in sys.modules
    with collector_paused():
        yield
        if first_time:
            gc.freeze()
            # Triton, which Lightning imports, reports frozen objects as leaks.
            atexit.register(gc.unfreeze)
