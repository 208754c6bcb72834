"""Arithmetic on 32 rows at once, as one value that the compiler keeps in vector registers.

A loop over arrays vectorises too, but each intermediate result then goes through memory. LLVM splits these
values to fit whatever registers the machine has. They support +, -, * and / with each other and numbers.
Narrow lanes are 8 numbers, such as one for each of several clusters.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32  # four 512-bit registers, so that four independent operations hide each other's latency
NARROW = 8  # one such register
CACHE_LINE = 8  # in float64s
Lanes: TypeAlias = Any

_INDEX = ir.IntType(32)
_DOUBLES, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_lanes, _narrow = _LanesType(WIDTH), _LanesType(NARROW)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _picked(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(places)), places))


def _spread(builder: Any, value: Any, vector: Any = _DOUBLES) -> Any:
    """A number in every lane. An integer keeps its bits, so that labels can ride along with costs."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, vector.count)(None), value, _INDEX(0))
    return builder.bitcast(_picked(builder, first, [0] * vector.count), vector)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _kind_of(*kinds: Any) -> Any:
    return _narrow if _narrow in kinds else _lanes


def _operation(build: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    """The signature and the code. Numbers are spread to the width of the other arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _kind_of(signature.return_type, *signature.args).vector
        return build(builder, *(_spread(builder, each, vector) for each in arguments))

    return (result or _kind_of(*kinds))(*map(types.unliteral, kinds)), generate


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, _LanesType) and right in (left, types.float64) else None

    _, generate = _operation(lambda builder, left, right: getattr(builder, instruction)(left, right))
    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for right in _LanesType, types.Float:
            lower_builtin(symbol, _LanesType, right)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub,), "fsub")
_define_operator((operator.truediv,), "fdiv")
_define_operator((operator.mul, operator.imul), "fmul")


def _below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _BITS(list(range(WIDTH))), builder.bitcast(count, _BITS))


def _access(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address, whether all lanes are wanted, and a mask of those that are."""
    array, offset, count = arguments[:3]
    data = context.make_array(signature.args[0])(context, builder, array).data
    mask = _below(builder, _spread(builder, count))
    whole = builder.icmp_signed(">=", count, count.type(WIDTH))
    return builder.bitcast(builder.gep(data, [offset]), _DOUBLES.as_pointer()), whole, mask


def _is_plain(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype in (types.float64, types.int64))


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `count` entries from a flat offset in a contiguous array, and 0 in the other lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, whole, mask = _access(context, builder, signature, arguments)
        slot = cgutils.alloca_once(builder, _DOUBLES)
        with builder.if_else(whole, likely=True) as (plain, masked):  # masks are slow on some machines
            with plain:
                builder.store(builder.load(address, align=8), slot)
            with masked:
                name = f"llvm.masked.load.v{WIDTH}f64.p0"
                builder.store(_call(builder, name, _DOUBLES, address, _INDEX(8), mask, _DOUBLES(None)), slot)
        return builder.load(slot)

    return (_lanes(array, types.int64, types.int64), generate) if _is_plain(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Write up to `count` lanes at a flat offset in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, whole, mask = _access(context, builder, signature, arguments)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(arguments[3], address, align=8)
            with masked:
                name = f"llvm.masked.store.v{WIDTH}f64.p0"
                _call(builder, name, ir.VoidType(), arguments[3], address, _INDEX(8), mask)

    return (types.void(array, types.int64, types.int64, _lanes), generate) if _is_plain(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Begin to fetch a lane's width of entries. It does no harm if they lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        for line in range(0, WIDTH, CACHE_LINE):
            address = builder.gep(data, [builder.add(arguments[1], arguments[1].type(line))])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INDEX(0), _INDEX(3), _INDEX(1))

    return (types.void(array, types.int64), generate) if _is_plain(array) else None


def _narrow_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _narrow.vector.as_pointer()), [arguments[1]])


@intrinsic  # type: ignore[untyped-decorator]
def get(_: Any, array: Any, index: Any) -> Any:
    """Narrow lanes: the entries from `NARROW * index` on, in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_narrow_address(context, builder, signature, arguments), align=8)

    return (_narrow(array, types.int64), generate) if _is_plain(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def put(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write narrow lanes, or a number in each, where `get` reads them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _spread(builder, arguments[2], _narrow.vector)
        builder.store(value, _narrow_address(context, builder, signature, arguments), align=8)

    return (types.void(array, types.int64, lanes), generate) if _is_plain(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def filled(_: Any, value: Any) -> Any:
    return _operation(lambda builder, lanes: lanes, value)


@intrinsic  # type: ignore[untyped-decorator]
def narrow(_: Any, value: Any) -> Any:
    return _operation(lambda builder, lanes: lanes, value, result=_narrow)


@intrinsic  # type: ignore[untyped-decorator]
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def build(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _operation(build, left, right, then, otherwise)


@intrinsic  # type: ignore[untyped-decorator]
def lesser(_: Any, one: Any, other: Any) -> Any:
    return _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), one, other)


@intrinsic  # type: ignore[untyped-decorator]
def greater(_: Any, one: Any, other: Any) -> Any:
    return _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), one, other)


def _if_same(builder: Any, labels: Any, label: Any, then: Any) -> Any:
    same = builder.icmp_signed("==", builder.bitcast(labels, _BITS), builder.bitcast(label, _BITS))
    return builder.select(same, then, _DOUBLES(None))


@intrinsic  # type: ignore[untyped-decorator]
def if_label(_: Any, labels: Any, label: Any, then: Any) -> Any:
    """`then` in the lanes that have this label, and 0 in the others."""
    return _operation(_if_same, labels, label, then)


@intrinsic  # type: ignore[untyped-decorator]
def where_less(_: Any, left: Any, right: Any) -> Any:
    """An integer with a bit for each lane, which is set where `left` is the less."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        less = builder.fcmp_ordered("<", *(_spread(builder, each) for each in arguments))
        return builder.zext(builder.bitcast(less, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(left, right), generate


@intrinsic  # type: ignore[untyped-decorator]
def first_lane(_: Any, bits: Any) -> Any:
    """The lowest lane whose bit is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def leading(_: Any, lanes: Any, count: Any) -> Any:
    """The first `count` lanes, and 0 in the others."""
    return _operation(
        lambda builder, lanes, count: builder.select(_below(builder, count), lanes, _DOUBLES(None)),
        lanes,
        count,
    )


def _elementwise(name: str) -> Callable[..., Any]:
    return lambda builder, first, *others: _call(
        builder, f"llvm.{name}.v{first.type.count}f64", first.type, first, *others
    )


@intrinsic  # type: ignore[untyped-decorator]
def root(_: Any, lanes: Any) -> Any:
    return _operation(_elementwise("sqrt"), lanes)


@intrinsic  # type: ignore[untyped-decorator]
def with_sign(_: Any, lanes: Any, sign: Any) -> Any:
    return _operation(_elementwise("copysign"), lanes, sign)


@intrinsic  # type: ignore[untyped-decorator]
def power_of_two(_: Any, lanes: Any) -> Any:
    """The greatest that each positive number reaches, and its exponent."""

    def build(builder: Any, lanes: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), lanes.type.count)
        biased = builder.lshr(builder.bitcast(lanes, bits), bits([52] * bits.count))
        power = builder.bitcast(builder.shl(biased, bits([52] * bits.count)), lanes.type)
        exponent = builder.sitofp(builder.sub(biased, bits([1023] * bits.count)), lanes.type)
        return cgutils.pack_array(builder, [power, exponent])

    return _operation(build, lanes, result=types.UniTuple(lanes, 2))


@intrinsic  # type: ignore[untyped-decorator]
def summed(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, in the same order on every machine."""

    def build(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low, high = (_picked(builder, vector, list(range(at, at + half))) for at in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INDEX(0))

    return _operation(build, lanes, result=types.float64)
