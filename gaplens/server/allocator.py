"""Returns freed heap memory to the operating system."""

import ctypes
import gc
import platform

import pyarrow as pa

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
"""Only glibc retains freed memory, and only it provides mallopt and malloc_trim."""
M_ARENA_MAX = -8


def use_single_arena() -> None:
    """Each script run is a thread, and the per-thread arenas of glibc and Arrow never shrink fully."""
    if _GLIBC:
        _GLIBC.mallopt(M_ARENA_MAX, 1)
        pa.set_memory_pool(pa.system_memory_pool())


def release_free_memory() -> None:
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
