"""Runs the pseudocode. A text becomes a function of a `Scope`, built once from closures."""

import math
import operator
import re
from functools import cache

from tests.emulate.pseudocode.functions import converted, function_named, truth
from tests.emulate.pseudocode.grammar import parse
from tests.emulate.pseudocode.values import (
    F32,
    F64,
    FORMATS,
    Arithmetic,
    Float,
    Int,
    decoded,
    saturated,
    wrapped,
)

_EXACT = Arithmetic()
_UNSET = Int(0, 1024)
_CONSTANTS = {"INF": _EXACT.exactly(math.inf, F64), "NAN": _EXACT.exactly(math.nan, F64)}
_CONSTANTS["MAX_FLOAT_F32"] = decoded(F32.largest, F32)
_ROUNDINGS = {"ROUND_NEAREST_EVEN": Int(0), "ROUND_TOWARD_ZERO": Int(3)}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"==": operator.eq, "!=": operator.ne, "<>": lambda a, b: a < b or a > b}
_ON_INTEGERS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
_ON_INTEGERS |= {"%": operator.mod, "&": operator.and_, "|": operator.or_, "^": operator.xor}
_ON_INTEGERS |= {"<<": operator.lshift, ">>": operator.rshift}
_ON_FLOATS = {
    "+": lambda arithmetic, a, b, format: arithmetic.fma(a, 1.0, b, format),
    "-": lambda arithmetic, a, b, format: arithmetic.fma(a, 1.0, -b, format),
    "*": Arithmetic.product,
    "/": Arithmetic.quotient,
}


class Scope(dict):
    """Variables by name. One that is not a value is an array, such as MEM or VGPR."""

    def __init__(self, variables, arithmetic, text_of):
        super().__init__(variables)
        self.arithmetic, self.text_of = arithmetic, text_of


class _Leave(Exception):
    """A `break`, or a `return` with its value."""


@cache
def compiled(text):
    return _build(parse(text))


def _build(node):
    return globals()["_" + node[0]](*node[1:])


def _block(*statements):
    steps = [_build(statement) for statement in statements]

    def run(scope):
        for step in steps:
            step(scope)

    return run


def _declare(name, size, _, length):
    """What the caller has given keeps its value."""
    return lambda scope: scope.setdefault(name, {} if length else Int(0, int(size[:-1])))


def _branch(*parts):
    built = [_build(part) for part in parts]
    arms = list(zip(built[::2], built[1::2], strict=False))
    otherwise = built[-1] if len(built) % 2 else _block()

    def run(scope):
        for condition, body in arms:
            if condition(scope).value:
                return body(scope)
        return otherwise(scope)

    return run


def _loop(name, first, last, body):
    first, last, body = _build(first), _build(last), _build(body)

    def run(scope):
        try:
            for number in range(first(scope).value, last(scope).value + 1):
                scope[name] = Int(number, 32, True)
                body(scope)
        except _Leave as leaving:
            if leaving.args:
                raise

    return run


def _leave():
    return _give()


def _give(*values):
    built = [_build(value) for value in values]

    def run(scope):
        raise _Leave(*(value(scope) for value in built))

    return run


def _define(name, parameters, body):
    # Each of these is one expression, or else returns on every path.
    is_expression = len(body) == 2 and body[1][0] != "branch"
    body = _give(body[1]) if is_expression else _build(body)

    def call(scope, *arguments):
        given = zip(parameters[1:], arguments, strict=True)
        try:
            body(Scope(given, scope.arithmetic, scope.text_of))
        except _Leave as leaving:
            return leaving.args[0]

    return lambda scope: scope.__setitem__(name[1], call)


def _assign(*parts):
    stores, value = [_store(place) for place in parts[:-1]], _build(parts[-1])

    def run(scope):
        found = value(scope)
        for store in stores:
            store(scope, found)

    return run


def _update(place, sign, value):
    return _assign(place, ("binary", place, sign[0], value))


def _store(place):
    """Return a function that puts a value in a place."""
    match place:
        case ("name", "ROUND_MODE"):
            return lambda scope, x: setattr(scope.arithmetic, "forced_rounding", x.value)
        case ("name", name):
            return lambda scope, x: scope.__setitem__(name, x)
        case ("joined", high, low):
            (_, width), high, low = _type(low[2]), _store(high), _store(low)
            return lambda scope, x: (high(scope, Int(x.value >> width)), low(scope, x))
        case ("view", ("item", ("name", "MEM" | "LDS"), address), kind):
            address, (convert, width) = _build(address), _type(kind)
            return lambda scope, x: scope["MEM"].store(
                address(scope).value, width, convert(scope.arithmetic, x).bits
            )
        case ("item", ("name", "MEM" | "LDS"), _):
            return _store(("view", place, "b32"))
        case ("view", whole, kind) if _is_type(kind):
            (convert, width), insert = _type(kind), _inserter(whole)
            return lambda scope, x: insert(scope, 0, width, convert(scope.arithmetic, x).bits)
        case ("view", ("name", whole), field):
            return _store(("name", f"{whole}.{field}"))
        case ("between", whole, high, low):
            insert, high, low = _inserter(whole), _build(high), _build(low)
            return lambda scope, x: insert(
                scope, low(scope).value, high(scope).value - low(scope).value + 1, _bits(x)
            )
    _, whole, index = place
    insert, whole, index = _inserter(whole), _build(whole), _build(index)

    def store(scope, x):
        if isinstance(array := whole(scope), tuple):
            insert(scope, index(scope).value, 1, x.value)
        else:
            array[index(scope).value] = x

    return store


def _inserter(place):
    """Return a function that changes some bits of a place."""
    if place[0] == "view" and _is_type(place[2]):
        return _inserter(place[1])
    load, store = _build(place), _store(place)
    root = root_of(place)

    def insert(scope, low, width, bits):
        scope.setdefault(root, _UNSET)
        old, mask = load(scope), (1 << width) - 1 << low
        store(scope, Int(old.bits & ~mask | bits << low & mask, max(old.width, low + width)))

    return insert


def root_of(place):
    return place[1] if place[0] == "name" else root_of(place[1])


@cache
def assigned_names(text):
    def within(node):
        if node[0] in ("assign", "update"):
            for place in node[1 : -1 if node[0] == "assign" else 2]:
                yield from map(root_of, place[1:] if place[0] == "joined" else [place])
        for part in node:
            if isinstance(part, tuple):
                yield from within(part)

    return set(within(parse(text)))


def _bits(x):
    return x.bits if isinstance(x, Float) else x.value


def _is_type(kind):
    return re.fullmatch(r"(b|bf|f|fp|i|u)\d+", kind)


@cache
def _type(kind):
    """Return a function that gives a value this type, and the type's width."""
    if format := FORMATS.get(kind):

        def to_float(arithmetic, x):
            if isinstance(x, Float):
                return converted(format, arithmetic, x)
            return arithmetic.source(x.value, format)

        return to_float, format.width
    width, signed = int(kind[1:]), kind[0] == "i"

    def to_integer(arithmetic, x):
        if arithmetic.saturates and isinstance(x, Int) and x.is_sum:
            return x if kind[0] == "b" else Int(saturated(x.value, width, signed), width, signed)
        return Int(wrapped(_bits(x), width, signed), width, signed)

    return to_integer, width


def _name(name):
    if constant := (_CONSTANTS | _ROUNDINGS).get(name):
        return lambda _: constant
    if name == "ROUND_MODE":
        return lambda scope: Int(scope.arithmetic.forced_rounding)
    return lambda scope: scope[name]


def _number(size, text):
    digits, suffix = re.fullmatch(r"(.*?)([ULF]*)", text).groups()
    if "." in digits:
        format = FORMATS[f"f{size[:-1]}"] if size else F32 if suffix else F64
        constant = _EXACT.exactly(float(digits), format)
    else:
        width = int(size[:-1]) if size else 64 if "L" in suffix else 32
        constant = Int(int(digits, 0), width, "U" not in suffix)
    return lambda _: constant


def _view(whole, kind):
    if not _is_type(kind):
        return _name(f"{whole[1]}.{kind}")
    convert, width = _type(kind)
    if whole[0] == "item" and whole[1] in (("name", "MEM"), ("name", "LDS")):
        address = _build(whole[2])
        return lambda scope: convert(
            scope.arithmetic, Int(scope["MEM"].load(address(scope).value, width), width)
        )
    whole = _build(whole)
    return lambda scope: convert(scope.arithmetic, whole(scope))


def _cast(size, kind, value):
    convert, value = _type(kind.lower() + size[:-1])[0], _build(value)
    return lambda scope: convert(_EXACT if kind == "F" else scope.arithmetic, value(scope))


def _item(whole, index):
    if whole in (("name", "MEM"), ("name", "LDS")):
        return _view(("item", whole, index), "b32")
    whole, index = _build(whole), _build(index)

    def run(scope):
        x, at = whole(scope), index(scope).value
        return Int(_bits(x) >> at & 1, 1) if isinstance(x, tuple) else x[at]

    return run


def _between(whole, high, low):
    whole, high, low = _build(whole), _build(high), _build(low)

    def run(scope):
        first, last = low(scope).value, high(scope).value
        width = abs(last - first) + 1
        bits = _bits(whole(scope)) >> min(first, last) & (1 << width) - 1
        return Int(bits if first <= last else int(f"{bits:0{width}b}"[::-1], 2), width)

    return run


def _onward(whole, low, width):
    past = ("binary", low, "+", width)
    return _between(whole, ("binary", past, "-", ("number", None, "1")), low)


def _joined(*parts):
    parts = [_build(part) for part in parts]

    def run(scope):
        bits = width = 0
        for x in (part(scope) for part in parts):
            bits, width = bits << x.width | x.bits, width + x.width
        return Int(bits, width)

    return run


def _choose(condition, then, otherwise):
    condition, then, otherwise = _build(condition), _build(then), _build(otherwise)
    return lambda scope: then(scope) if condition(scope).value else otherwise(scope)


def _any_of(a, b):
    a, b = _build(a), _build(b)
    return lambda scope: truth(bool(a(scope).value or b(scope).value))


def _all_of(a, b):
    a, b = _build(a), _build(b)
    return lambda scope: truth(bool(a(scope).value and b(scope).value))


def _unary(sign, value):
    value = _build(value)

    def negated(x):
        if isinstance(x, Float):
            return decoded(x.bits ^ x.format.sign, x.format)
        return Int(-x.value, x.width, True)

    apply = {
        "+": lambda x: x,
        "-": negated,
        "!": lambda x: truth(not x.value),
        "~": lambda x: Int(wrapped(~x.value, x.width, x.signed), x.width, x.signed),
    }[sign]
    return lambda scope: apply(value(scope))


def _binary(left, sign, right):
    left, right = _build(left), _build(right)
    if compare := _COMPARISONS.get(sign):
        return lambda scope: truth(compare(left(scope).value, right(scope).value))
    on_integers, on_floats, is_sum = _ON_INTEGERS[sign], _ON_FLOATS.get(sign), sign in "+-*"

    def run(scope):
        a, b = left(scope), right(scope)
        if isinstance(a, Float):
            format = (b if b.width > a.width else a).format
            return on_floats(scope.arithmetic, a.value, b.value, format)
        return Int(on_integers(a.value, b.value), max(a.width, b.width), a.signed, is_sum)

    return run


def _call(name, *arguments):
    arguments = [_build(argument) for argument in arguments]
    if name.startswith("Calc"):  # the manuals give addresses in prose
        return lambda scope: scope["ADDR"]
    if function := function_named(name):
        return lambda scope: function(scope.arithmetic, *[each(scope) for each in arguments])
    if not name.startswith("v_"):
        return lambda scope: scope[name](scope, *[each(scope) for each in arguments])
    convert = _type("u32" if "sad" in name else re.search(r"[fiu]\d+", name)[0])[0]

    def run_instruction(scope):
        sources = {f"S{n}": each(scope) for n, each in enumerate(arguments)}
        modes = {"WAVE_MODE.IEEE": scope.get("WAVE_MODE.IEEE")}
        inner = Scope(sources | modes, scope.arithmetic, scope.text_of)
        compiled(scope.text_of(name))(inner)
        return convert(scope.arithmetic, inner["D0"])

    return run_instruction
