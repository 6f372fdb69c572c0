"""Just-in-time compilation of loops that cannot be vectorised. Importing this module loads Numba."""

from collections.abc import Callable
from typing import Any

import numba

type Kernel = Callable[..., Any]


def compile_kernel(function: Kernel) -> Kernel:
    """Compile `function` on its first call, cache the machine code on disk, and release the GIL in it.

    LLVM may reassociate floating-point sums, which lets it vectorise reductions. The order that it chooses
    can depend on the names of local variables, so renaming one can change the last bit of a result.
    """
    return _compile_function(function, fastmath={"contract", "reassoc", "nsz"})


def compile_ordered_kernel(function: Kernel) -> Kernel:
    """Compile as `compile_kernel` does, but evaluate floating-point sums in the order written."""
    return _compile_function(function, fastmath={"contract", "nsz"})


def compile_inline_kernel(function: Kernel) -> Kernel:
    """Compile as `compile_ordered_kernel` does, and inline the code into each kernel that calls it."""
    return _compile_function(function, fastmath={"contract", "nsz"}, forceinline=True)


def _compile_function(function: Kernel, **options: Any) -> Kernel:
    compiled: Kernel = numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function)
    return compiled


@compile_kernel
def initialize_compiler() -> None:
    """Do nothing. The first call of any kernel initializes Numba, which takes about half a second."""
