"""Explicit SIMD for numba, whose vectoriser will not hold a matrix product's sums in registers.

These are plain LLVM vectors, which LLVM maps to whatever the processor has. Offsets count elements
from the start of a contiguous array, and nothing checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)

# Row m lists the set bits of m, padded to eight.
SET_BITS = np.array([([bit for bit in range(8) if m >> bit & 1] + [0] * 8)[:8] for m in range(256)], np.int32)


class _Floats(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(_Floats)
class _FloatsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, floats: _Floats) -> None:
        super().__init__(manager, floats, ir.VectorType(_FLOAT, floats.width))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _broadcast(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` floats from `offset`; the width must be a constant."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], width.literal_value), align=4)

    return _Floats(width.literal_value)(array, types.intp, width), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, floats: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values[0], values[1], floats.width), align=4)

    return types.void(array, types.intp, floats), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, floats: Any) -> Any:
    """`total + factor * floats`, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scaled = builder.fmul(_broadcast(builder, values[1], total.width), values[2], flags=["contract"])
        return builder.fadd(values[0], scaled, flags=["contract"])

    return total(total, types.float32, floats), generate


@intrinsic
def at_least(typing: Any, floats: Any, floor: Any) -> Any:
    """Raises each element to `floor`. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floors = _broadcast(builder, values[1], floats.width)
        return builder.select(builder.fcmp_ordered("<", values[0], floors), floors, values[0])

    return floats(floats, types.float32), generate


@intrinsic
def list_nonzero(typing: Any, out: Any, end: Any, floats: Any, first: Any, set_bits: Any) -> Any:
    """Writes `first + i` at `out[end:]` for each non-zero `floats[i]` of eight; returns the new end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", values[2], values[2].type(None))
        bits = builder.zext(builder.bitcast(flags, ir.IntType(8)), values[1].type)
        row = _pointer(context, builder, set_bits, values[4], builder.mul(bits, bits.type(8)), 8)
        positions = builder.add(builder.load(row, align=4), _broadcast(builder, values[3], 8))
        builder.store(positions, _pointer(context, builder, out, values[0], values[1], 8), align=4)
        return builder.add(values[1], builder.ctpop(bits))

    return types.intp(out, types.intp, floats, types.int32, set_bits), generate


@intrinsic
def transpose_tile(typing: Any, out: Any, out_at: Any, out_step: Any, source: Any, at: Any, step: Any) -> Any:
    """Transposes 8x8 floats whose rows lie `step` apart into rows that lie `out_step` apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(array_type: Any, place: Any, index: int) -> Any:
            array, start, stride = place
            offset = builder.add(start, builder.mul(stride, stride.type(index)))
            return _pointer(context, builder, array_type, array, offset, 8)

        rows = [builder.load(row(source, values[3:], i), align=4) for i in range(8)]
        # Swap the off-diagonal blocks of size 1, then 2, then 4.
        for size in (1, 2, 4):
            upper = ir.VectorType(_INT, 8)([8 + j - size if j & size else j for j in range(8)])
            lower = ir.VectorType(_INT, 8)([8 + j if j & size else j + size for j in range(8)])
            rows = [
                builder.shuffle_vector(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(8)
            ]
        for i in range(8):
            builder.store(rows[i], row(out, values[:3], i), align=4)

    return types.void(out, types.intp, types.intp, source, types.intp, types.intp), generate
