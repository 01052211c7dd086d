"""Explicit SIMD for numba, whose vectoriser will not hold a matrix product's sums in registers.

These are plain LLVM vectors, which LLVM maps to whatever the processor has. Offsets count elements
from the start of a contiguous array, and nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function, voidptr_t
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FLOAT, _INT, _SHORT = ir.FloatType(), ir.IntType(32), ir.IntType(16)

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
"""The floats in a register, or in two of the smallest."""
HAS_FIXED_POINT = "+avx2" in _FEATURES
"""Whether `add_scaled_fractions` compiles. LLVM has no portable way to ask for its instruction."""
_FRACTION_PRODUCT, _FRACTION_LANES = (
    ("llvm.x86.avx512.pmul.hr.sw.512", 32) if "+avx512bw" in _FEATURES else ("llvm.x86.avx2.pmul.hr.sw", 16)
)


class _Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"{element}x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.element].get_value_type(), vector.width))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _broadcast(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` elements from `offset`; the width must be a constant."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], width.literal_value), align=1)

    return _Vector(array.dtype, width.literal_value)(array, types.intp, width), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, floats: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values[0], values[1], floats.width), align=1)

    return types.void(array, types.intp, floats), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Asks for that element's line in the second-level cache. Past the array's end, it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, array, values[0], values[1], 1), voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [voidptr_t, _INT, _INT, _INT])
        builder.call(
            get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), [address, *map(_INT, (0, 2, 1))]
        )

    return types.void(array, types.intp), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, floats: Any) -> Any:
    """`total + factor * floats`, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scaled = builder.fmul(_broadcast(builder, values[1], total.width), values[2], flags=["contract"])
        return builder.fadd(values[0], scaled, flags=["contract"])

    return total(total, types.float32, floats), generate


@intrinsic(prefer_literal=True)
def filled(typing: Any, value: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, values[0], width.literal_value)

    return _Vector(value, width.literal_value)(value, width), generate


@intrinsic
def times(typing: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, values: builder.fmul(*values, flags=["contract"])


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, values: builder.fadd(*values, flags=["contract"])


@intrinsic
def to_fixed(typing: Any, floats: Any) -> Any:
    """The nearest 16-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding this leaves the rounded integer in the float's low bits.
        shifted = builder.fadd(values[0], values[0].type(1.5 * 2**23), flags=["contract"])
        bits = builder.bitcast(shifted, ir.VectorType(_INT, floats.width))
        return builder.trunc(bits, ir.VectorType(_SHORT, floats.width))

    return _Vector(types.int16, floats.width)(floats), generate


@intrinsic
def to_floats(typing: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.sitofp if integers.element.signed else builder.uitofp
        return convert(values[0], ir.VectorType(_FLOAT, integers.width))

    return _Vector(types.float32, integers.width)(integers), generate


@intrinsic
def add_scaled_fractions(typing: Any, total: Any, factor: Any, fractions: Any) -> Any:
    """`total + round(factor * fractions / 32768)`, in 16 bits, wrapping round."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def span(first: Any, second: Any, start: int, count: int) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(_INT, count)([*range(start, start + count)]))

        factors = _broadcast(builder, values[1], _FRACTION_LANES)
        shape = ir.FunctionType(factors.type, [factors.type] * 2)
        multiply = get_or_insert_function(builder.module, shape, _FRACTION_PRODUCT)
        pieces = [
            builder.call(multiply, [factors, span(values[2], values[2], start, _FRACTION_LANES)])
            for start in range(0, total.width, _FRACTION_LANES)
        ]
        while len(pieces) > 1:
            pieces = [span(a, b, 0, 2 * a.type.count) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return builder.add(values[0], pieces[0])

    return total(total, types.int16, fractions), generate


@intrinsic
def nonzero_bits(typing: Any, vector: Any) -> Any:
    """Bit i is set where `vector[i]`, of up to 64, is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare = builder.fcmp_unordered if vector.element == types.float32 else builder.icmp_signed
        flags = compare("!=", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.uint64(vector), generate


@intrinsic
def differ(typing: Any, left: Any, right: Any) -> Any:
    """Whether any of their bits do."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_INT, left.width * left.element.bitwidth // 32)
        flags = builder.icmp_signed("!=", *(builder.bitcast(value, words) for value in values))
        return builder.icmp_signed("!=", builder.bitcast(flags, ir.IntType(words.count)), ir.IntType(words.count)(0))

    return types.boolean(left, left), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.uint64), generate


@intrinsic
def at_least(typing: Any, floats: Any, floor: Any) -> Any:
    """Raises each element to `floor`. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floors = _broadcast(builder, values[1], floats.width)
        return builder.select(builder.fcmp_ordered("<", values[0], floors), floors, values[0])

    return floats(floats, types.float32), generate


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


@intrinsic(prefer_literal=True)
def blank_tile(typing: Any, height: Any, width: Any) -> Any:
    """A tuple of `height` vectors of zeros."""
    tile = types.UniTuple(_Vector(types.float32, width.literal_value), height.literal_value)
    return tile(height, width), lambda context, builder, signature, values: context.get_constant_null(tile)


@intrinsic
def add_outer(typing: Any, tile: Any, array: Any, starts: Any, first: Any, offset: Any, floats: Any) -> Any:
    """Adds `array[starts[first + i] + offset] * floats` to each vector i of the tile. The last start repeats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals = values[0]
        terms, places = (context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 2))
        last = builder.sub(places.nitems, places.nitems.type(1))
        for i in range(tile.count):
            row = builder.add(values[3], last.type(i))
            start = builder.load(
                builder.gep(places.data, [builder.select(builder.icmp_signed("<", row, last), row, last)])
            )
            factor = builder.load(builder.gep(builder.gep(terms.data, [start]), [values[4]]))
            scaled = builder.fmul(_broadcast(builder, factor, floats.width), values[5], flags=["contract"])
            total = builder.fadd(builder.extract_value(totals, i), scaled, flags=["contract"])
            totals = builder.insert_value(totals, total, i)
        return totals

    return tile(tile, array, starts, types.intp, types.intp, floats), generate
