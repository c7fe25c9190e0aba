"""Operations on all lanes at once, in LLVM's own vector types.

A *lane* is one of the `LANES` elements of a SIMD vector. Each holds one draw: one replacement value for a row.

The compiler does not turn a loop over bits into these operations, which make the paths through the trees three times
faster. Each takes a C-contiguous array and a flat index in it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8
# A set of this many donors fits the bits of one word.
WORD_BITS = 32
WORD = ir.IntType(WORD_BITS)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(definition)


@_intrinsic
def lanes_in_range(typing: Any, bins: Any, start: Any, low: Any, span: Any) -> Any:
    """Return the set of lanes b for which `bins[start + b]` lies from `low` to `low + span`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_address(context, builder, bins, arguments[0], arguments[1], LANES), align=1)
        above = builder.sub(loaded, _repeated(builder, arguments[2]))
        is_inside = builder.icmp_unsigned("<=", above, _repeated(builder, arguments[3]))
        return builder.zext(builder.bitcast(is_inside, ir.IntType(LANES)), WORD)

    return types.uint32(bins, types.uint64, types.uint32, types.uint32), generate


@_intrinsic
def add_to_lanes(typing: Any, sums: Any, start: Any, lanes: Any, value: Any) -> Any:
    """Add the value to `sums[start + b]` for each b below `LANES` in the set of `lanes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        chosen = builder.bitcast(builder.trunc(arguments[2], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        values = _repeated(builder, arguments[3])
        added = builder.select(chosen, values, values.type(None))
        _add(builder, _address(context, builder, sums, arguments[0], arguments[1], LANES), added)

    return types.void(sums, types.uint64, types.uint32, sums.dtype), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, length: int) -> Any:
    assert array_type.layout == "C"
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), length).as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    zeros = ir.VectorType(value.type, LANES)(None)
    return builder.shuffle_vector(
        builder.insert_element(zeros, value, WORD(0)), zeros, ir.VectorType(WORD, LANES)(None)
    )


def _add(builder: Any, address: Any, values: Any) -> None:
    builder.store(builder.fadd(builder.load(address, align=1), values), address, align=1)
