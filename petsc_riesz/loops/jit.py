"""Compiling kernels with Numba, once per installation."""

import hashlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

# Sums may fuse and NaNs still propagate; "numpy" drops the zero test that would stop vectorisation.
# No kernel allocates, so none needs Numba's reference counts, which cost more than the arithmetic on a short row.
_FLAGS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}

_PROCESSOR = hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode()).hexdigest()[:12]

Array = NDArray[np.float64]
Pointer = Any


def array(ndim: int, layout: str = "C", *, dtype: Any = numba.float64, readonly: bool = False) -> Any:
    return types.Array(dtype, ndim, layout, readonly=readonly)


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile for these argument types, or load the result from Numba's cache.

    Numba numbers its cache files in the order of compilation, and takes no lock. With fixed signatures, and
    with the processor in the files' names, ranks that start together can only overwrite a file with its equal.
    """

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{_PROCESSOR}"
        try:
            return numba.njit(list(signatures), cache=True, **_FLAGS)(function)
        except (RuntimeError, OSError):  # neither the package's folder nor the user's cache is writable
            return numba.njit(list(signatures), **_FLAGS)(function)

    return compile_now


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels of the same file call; it is cached as part of them."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_FLAGS)(function)


@intrinsic
def pointer(context: Any, base: Any, offset: Any) -> Any:
    """The address of entry `offset` of an array, or from another pointer on. Only kernels call it.

    Unlike an index of an array, one of a pointer does not wrap around if it is negative, so loops vectorise.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [arguments[1]])

    return types.CPointer(base.dtype)(base, types.intp), generate


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """Ask for a pointer's cache line ahead of its use. An invalid address does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32, where = ir.IntType(32), builder.bitcast(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [where.type, int32, int32, int32])
        read, keep, data = int32(0), int32(3), int32(1)
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [where, read, keep, data])

    return types.void(address), generate
