"""Moving vectors between arrays and registers.

An index is an integer or a tuple of them, never negative, and a vector runs along the last axis,
which must be contiguous. It has a panel's lanes unless a constant `lanes`, or a vector to
match, is given. Under NUMBA_BOUNDSCHECK=1 every access is checked.
"""

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from fastcls.runtime.compiler.internals import value_of
from fastcls.runtime.compiler.jit import Lowering, call_llvm, primitive
from fastcls.runtime.simd.vectors import Vector, shuffle, spread, suffix, vector_type

_INT = ir.IntType(32)


class _Strided(types.Array):
    """A caller's array, whose last axis may have any stride."""


register_model(_Strided)(models.ArrayModel)


@primitive
def any_stride(array: Any) -> Lowering:
    """The same array, for `load`, `load_rest` and `store_rest` to take in any layout."""
    name = f"strided {array}"
    kind = _Strided(array.dtype, array.ndim, "A", not array.mutable, name)
    return array if array.layout == "C" else kind, lambda context, builder, value: value


class _Place:
    """An element of an array, while code is emitted."""

    def __init__(self, context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kinds[0]
        self.array = context.make_array(self.kind)(context, builder, array)
        is_tuple = isinstance(kinds[1], types.BaseTuple)
        values = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
        pairs = zip(values, kinds[1] if is_tuple else [kinds[1]], strict=True)
        self.index = [context.cast(builder, *pair, types.intp) for pair in pairs]
        assert len(self.index) == self.kind.ndim, "an index names every axis"

    def pointer(self, count: Any = 1, shift: Any = 0, row_shift: int = 0) -> Any:
        """The address of `count` elements, `shift` along the last axis and `row_shift` rows on."""
        context, builder, index = self.context, self.builder, list(self.index)
        count, shift = (cgutils.intp_t(n) if isinstance(n, int) else n for n in (count, shift))
        index[-1] = builder.add(index[-1], shift)
        if row_shift:
            index[-2] = builder.add(index[-2], cgutils.intp_t(row_shift))
        if context.enable_boundscheck:
            shape = cgutils.unpack_tuple(builder, self.array.shape)
            last = builder.add(index[-1], builder.sub(count, count.type(1)))
            with builder.if_then(builder.icmp_signed(">", count, count.type(0))):
                for position, size in zip([*index, last], [*shape, shape[-1]], strict=True):
                    cgutils.do_boundscheck(context, builder, position, size)
        return cgutils.get_item_pointer(context, builder, self.kind, self.array, index)

    def by_lanes(self, value: Any, is_write: bool) -> Any:
        """Move the rest of a strided row out of or into a vector, through memory."""
        builder, slot = self.builder, cgutils.alloca_once_value(self.builder, value)
        lanes = builder.bitcast(slot, value.type.element.as_pointer())
        with cgutils.for_range(builder, self.lanes_left(value.type.count)) as loop:
            pair = self.pointer(1, loop.index), builder.gep(lanes, [loop.index])
            source, target = pair[::-1] if is_write else pair
            builder.store(builder.load(source), target)
        return builder.load(slot)

    def lanes_left(self, lanes: int) -> Any:
        builder, most = self.builder, cgutils.intp_t(lanes)
        left = builder.sub(cgutils.unpack_tuple(builder, self.array.shape)[-1], self.index[-1])
        return builder.select(builder.icmp_signed("<", left, most), left, most)

    def read(self, vector: Any, row_shift: int = 0) -> Any:
        if isinstance(self.kind, _Strided):
            return self.by_lanes(vector(None), is_write=False)
        pointer = self.pointer(vector.count, 0, row_shift)
        return self.builder.load(self.builder.bitcast(pointer, vector.as_pointer()), align=1)

    def gather(self, vector: Any, shifts: Any) -> Any:
        value = vector(None)
        for lane, shift in enumerate(shifts):
            item = self.builder.load(self.pointer(1, shift))
            value = self.builder.insert_element(value, item, _INT(lane))
        return value

    def write(self, value: Any, row_shift: int = 0) -> None:
        assert self.kind.mutable
        pointer = self.pointer(value.type.count, 0, row_shift)
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def rest_of_row(self, lanes: int) -> tuple[Any, Any]:
        """The address, and the mask of the lanes that the row still has."""
        builder, count = self.builder, self.lanes_left(lanes)
        counts = spread(self.context, builder, count, types.intp, Vector(types.int32, lanes))
        return self.pointer(count), builder.icmp_signed(
            "<", counts.type(list(range(lanes))), counts
        )


@primitive
def element(array: Any, index: Any) -> Lowering:
    """array[index], without the test for a negative index."""
    return array.dtype, lambda context, builder, *values: builder.load(
        _Place(context, builder, (array, index), *values).pointer()
    )


@primitive
def prefetch(array: Any, index: Any) -> Lowering:
    """Start loading the cache line of array[index]."""

    def emit(context: Any, builder: Any, *values: Any) -> None:
        pointer = _Place(context, builder, (array, index), *values).pointer()
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.none, emit


@primitive
def load(array: Any, index: Any, lanes: Any = None) -> Lowering:
    result = vector_type(array.dtype, lanes)
    return result, lambda context, builder, *values: _Place(
        context, builder, (array, index), *values[:2]
    ).read(context.get_value_type(result))


@primitive
def reload(array: Any, index: Any) -> Lowering:
    """As `load`, for a value parked in memory: LLVM may not keep it in registers instead."""
    result = vector_type(array.dtype)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        builder.fence("acquire", "singlethread")  # binds the compiler only
        return _Place(context, builder, (array, index), *values).read(
            context.get_value_type(result)
        )

    return result, emit


@primitive
def load_rest(array: Any, index: Any, lanes: Any = None) -> Lowering:
    """As `load`, with zeros for lanes past the end of the row."""
    result = vector_type(array.dtype, lanes)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        vector = context.get_value_type(result)
        place = _Place(context, builder, (array, index), *values[:2])
        if isinstance(array, _Strided):
            return place.read(vector)
        pointer, mask = place.rest_of_row(result.lanes)
        name = f"llvm.masked.load.{suffix(vector)}.p0"
        return call_llvm(builder, name, vector, pointer, _INT(1), mask, vector(None))

    return result, emit


@primitive
def gather(array: Any, index: Any, columns: Any) -> Lowering:
    """The elements that lie `columns`, a vector of integers, further along the last axis."""
    result = Vector(array.dtype, columns.lanes)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        lanes = (builder.extract_element(values[2], _INT(lane)) for lane in range(result.lanes))
        shifts = [builder.sext(shift, cgutils.intp_t) for shift in lanes]
        place = _Place(context, builder, (array, index), *values[:2])
        return place.gather(context.get_value_type(result), shifts)

    return result, emit


@primitive
def store(array: Any, index: Any, vector: Any) -> Lowering:
    assert array.dtype == vector.dtype
    return types.none, lambda context, builder, *values: _Place(
        context, builder, (array, index), *values[:2]
    ).write(values[2])


@primitive
def store_rest(array: Any, index: Any, vector: Any) -> Lowering:
    """As `store`, dropping lanes past the end of the row."""
    assert array.dtype == vector.dtype and array.mutable

    def emit(context: Any, builder: Any, *values: Any) -> None:
        place = _Place(context, builder, (array, index), *values[:2])
        if isinstance(array, _Strided):
            place.by_lanes(values[2], is_write=True)
            return
        pointer, mask = place.rest_of_row(vector.lanes)
        is_whole = builder.extract_element(mask, _INT(vector.lanes - 1))
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:  # masked stores are slow on some CPUs
                place.write(values[2])
            with partial:
                name = f"llvm.masked.store.{suffix(values[2].type)}.p0"
                call_llvm(builder, name, ir.VoidType(), values[2], pointer, _INT(1), mask)

    return types.none, emit


@primitive
def transpose_square(
    source: Any, corner: Any, target: Any, target_corner: Any, size: Any
) -> Lowering:
    """Copy a square of constant `size`, a power of two, exchanging the last two axes."""
    n = size.literal_value
    zips = [[i // 2 + half + n * (i % 2) for i in range(n)] for half in (0, n // 2)]

    def emit(context: Any, builder: Any, *values: Any) -> None:
        origin = _Place(context, builder, (source, corner), *values[:2])
        vector = context.get_value_type(Vector(source.dtype, n))
        rows = [origin.read(vector, row) for row in range(n)]
        for _ in range(n.bit_length() - 1):
            pairs = zip(rows[: n // 2], rows[n // 2 :], strict=True)
            rows = [shuffle(builder, *pair, picks) for pair in pairs for picks in zips]
        destination = _Place(context, builder, (target, target_corner), *values[2:4])
        for row, value in enumerate(rows):
            destination.write(value, row)

    return types.none, emit


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-ordered array on existing memory."""
    view = context.make_array(kind)(context, builder)
    view.data = builder.bitcast(data, view.data.type)
    sizes = [cgutils.intp_t(context.get_abi_sizeof(view.data.type.pointee))]
    for length in shape[:0:-1]:
        sizes.insert(0, builder.mul(sizes[0], length))
    view.shape = cgutils.pack_array(builder, shape)
    view.strides = cgutils.pack_array(builder, sizes)
    view.itemsize, view.nitems = sizes[-1], functools.reduce(builder.mul, shape)
    return value_of(view)


@primitive
def spill(vectors: Any) -> Lowering:
    """A tuple of vectors as the rows of a matrix, which lives until the calling function ends."""
    result = types.Array(vectors.dtype.dtype, 2, "C")

    def emit(context: Any, builder: Any, value: Any) -> Any:
        slot = cgutils.alloca_once(builder, value.type)
        builder.store(value, slot)
        shape = [cgutils.intp_t(n) for n in (vectors.count, vectors.dtype.lanes)]
        return _view(context, builder, result, slot, shape)

    return result, emit


@primitive
def as_matrix(flat: Any, place: Any) -> Lowering:
    """The matrix at place = (start, rows, columns) in a flat array, at no cost."""
    result = flat.copy(ndim=2)

    def emit(context: Any, builder: Any, array: Any, numbers: Any) -> Any:
        start, *shape = cgutils.unpack_tuple(builder, numbers)
        pointer = _Place(context, builder, (flat, types.intp), array, start).pointer(
            builder.mul(*shape)
        )
        return _view(context, builder, result, pointer, shape)

    return result, emit


@primitive
def fetch_add(array: Any, index: Any, amount: Any) -> Lowering:
    """Add to an element that threads share, and return its value before."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pointer = _Place(context, builder, (array, index), *values[:2]).pointer()
        return builder.atomic_rmw("add", pointer, values[2], "acq_rel")

    return array.dtype, emit


@primitive
def own(stacks: Any, index: Any) -> Lowering:
    """A NamedTuple of C-ordered arrays, each indexed along its first axis: a thread's scratch."""
    kinds = [stack.copy(ndim=stack.ndim - 1) for stack in stacks]
    result = types.BaseTuple.from_types(kinds, stacks.instance_class)

    def emit(context: Any, builder: Any, value: Any, at: Any) -> Any:
        views = []
        for stack, kind, array in zip(
            stacks, kinds, cgutils.unpack_tuple(builder, value), strict=True
        ):
            corner = types.UniTuple(types.intp, stack.ndim)
            first = cgutils.pack_array(builder, [at, *[at.type(0)] * kind.ndim])
            place = _Place(context, builder, (stack, corner), array, first)
            shape = cgutils.unpack_tuple(builder, place.array.shape)[1:]
            views.append(_view(context, builder, kind, place.pointer(0), shape))
        return context.make_tuple(builder, result, views)

    return result, emit
