"""Decorators that compile a function to a kernel. Kernels check neither array bounds nor division by zero.

A kernel releases the GIL unless it is declared with ``hold_gil=True``. Use that below about 20 microseconds a call,
where reacquiring the GIL would cost more than the kernel.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast, overload

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

from tourwatch_models.jit.source_checksum import compute_source_checksum

_njit: Any = numba.njit


@dataclass(frozen=True)
class _KernelDecorator:
    """Compiles with a disk cache. Use as ``@decorator`` or ``@decorator(hold_gil=True)``."""

    fastmath: bool
    can_allocate: bool
    hold_gil: bool = False

    @overload
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...

    @overload
    def __call__(self, /, *, hold_gil: bool) -> _KernelDecorator: ...

    def __call__(self, function: Any = None, /, *, hold_gil: bool = False) -> Any:
        if function is None:
            return replace(self, hold_gil=hold_gil)
        # Numba names the cache file after the function, so a changed dependency gives a cache miss.
        function.__qualname__ += f"_{compute_source_checksum(function.__module__):08x}"
        kernel = _njit(
            function,
            nogil=not self.hold_gil,
            fastmath=self.fastmath,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=self.can_allocate,
        )
        try:
            kernel.enable_caching()
        except RuntimeError:  # no directory is writable
            _warn_of_missing_cache()
        return kernel


@cache
def _warn_of_missing_cache() -> None:
    logging.getLogger(__name__).warning(
        "no cache directory is writable, so every start compiles the kernels; set NUMBA_CACHE_DIR to one that is"
    )


jit = _KernelDecorator(fastmath=True, can_allocate=True)
"""For a kernel that may allocate arrays and reorder floating-point operations, and that assumes no NaN."""

jit_no_alloc = _KernelDecorator(fastmath=False, can_allocate=False)
"""For a kernel that allocates nothing, and so needs no reference counting. Floating point is not reordered."""


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into kernels. It cannot allocate, and Python cannot call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "fastmath": False}
    return cast(Function, _njit(function, forceinline=True, error_model="numpy", _nrt=False, **options))


def jit_macro[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a short Python function, by expanding it in place. Python still runs it uncompiled."""
    return register_jitable(inline="always")(function)


def as_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view. Numba would otherwise compile a kernel twice: for writable and read-only arrays."""
    view = array.view()
    view.setflags(write=False)
    return view
