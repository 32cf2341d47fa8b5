"""For kernels: `LANES` neighbouring numbers as one value, which takes + - * / like a single number.

The compiler vectorises a plain loop only if it can tell that its arrays do not overlap, and gives up on one that
reads a dozen rows. With these values a stencil is one loop, which LLVM maps onto whatever the processor has.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
Lanes = Any
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, _INDEX(0)), empty, ir.VectorType(_INDEX, LANES)(None)
    )


def _converted(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """A number or lanes, as lanes of this type."""
    if not isinstance(kind, _Lanes):
        return _repeated(builder, context.cast(builder, value, kind, dtype))
    if kind.dtype == dtype:
        return value
    convert = builder.fpext if dtype.bitwidth > kind.dtype.bitwidth else builder.fptrunc
    return convert(value, context.get_value_type(_Lanes(dtype)))


def _access(builder: Any, address: Any, count: Any, vector: Any, value: Any = None) -> Any:
    """Load, or store the `value`. Fewer than all lanes take a mask, which is slow on some processors."""
    address, result = builder.bitcast(address, vector.as_pointer()), cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(value, address, align=1) if value else builder.store(builder.load(address, align=1), result)
        with part:
            places = ir.VectorType(count.type, LANES)(list(range(LANES)))
            mask = builder.icmp_signed("<", places, _repeated(builder, count))
            arguments = [value, address, _INDEX(1), mask] if value else [address, _INDEX(1), mask, vector(None)]
            kind = ir.FunctionType(ir.VoidType() if value else vector, [argument.type for argument in arguments])
            name = f"llvm.masked.{'store' if value else 'load'}.v{LANES}{vector.element.intrinsic_name}.p0"
            loaded = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
            if not value:
                builder.store(loaded, result)
    return builder.load(result)


@intrinsic
def load(context: Any, row: Any, start: Any, count: Any) -> Any:
    """The entries of a pointer from `start` on. Only the first `count` are read, and any others are 0."""
    kind = _Lanes(row.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _access(builder, builder.gep(arguments[0], [arguments[1]]), arguments[2], context.get_value_type(kind))

    return kind(row, types.intp, types.intp), generate


@intrinsic
def store(context: Any, row: Any, start: Any, count: Any, lanes: Any) -> Any:
    """Write the first `count` lanes, or all, in the precision of the row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _converted(context, builder, arguments[3], lanes, row.dtype)
        _access(builder, builder.gep(arguments[0], [arguments[1]]), arguments[2], value.type, value)

    return types.void(row, types.intp, types.intp, lanes), generate


@intrinsic
def like(context: Any, row: Any, lanes: Any) -> Any:
    """The lanes in the precision of a pointer's entries."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _converted(context, builder, arguments[1], lanes, row.dtype)

    return _Lanes(row.dtype)(row, lanes), generate


def _define(instruction: str, *functions: Any) -> None:
    """The result has the greater precision of the two operands, of which one may be a number."""

    @intrinsic
    def apply(context: Any, first: Any, second: Any) -> Any:
        dtype = max((getattr(kind, "dtype", kind) for kind in (first, second)), key=lambda real: real.bitwidth)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [_converted(context, builder, *pair, dtype) for pair in zip(arguments, signature.args)]
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return _Lanes(dtype)(first, second), generate

    def select(first: Any, second: Any) -> Any:
        return (lambda first, second: apply(first, second)) if _Lanes in (type(first), type(second)) else None

    for function in functions:
        overload(function, jit_options={"forceinline": True}, strict=False)(select)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
