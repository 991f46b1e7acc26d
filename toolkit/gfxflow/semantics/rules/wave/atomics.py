"""Atomic updates of global memory, buffers and LDS."""

import re
from functools import partial

from gfxflow.machine.operations import Space
from gfxflow.semantics.assignments import Assignment, Atomic, Registers
from gfxflow.semantics.expressions import Expr, Op, concat, constant
from gfxflow.semantics.floats import Denormals, FloatFormat, Floats, Rounding
from gfxflow.semantics.floats import FloatFunction as F
from gfxflow.semantics.operands import Function, Operands, Rule
from gfxflow.semantics.rules.arithmetic import LOGIC
from gfxflow.semantics.rules.lane.memory import address_of

_TYPE = r"(?P<kind>[iubf]|bf)(?P<width>16|32|64)"
_IN_MEMORY = re.compile(rf"(s|global|flat|buffer)_atomic_(?P<name>\w+?)(?P<pair>_x2)?(_{_TYPE})?")
_IN_LDS = re.compile(rf"ds_(?P<name>\w+?)(_rtn)?_{_TYPE}")

_INTEGER: dict[str, Function] = {
    **{name: LOGIC[name] for name in ("and", "or", "xor")},
    "add": lambda old, x: old + x,
    "sub": lambda old, x: old - x,
    "rsub": lambda old, x: x - old,
    "inc": lambda old, x: old.ult(x).select(old + 1, constant(0, old.width)),
    "dec": lambda old, x: (old.eq(0) | x.ult(old)).select(x, old - 1),
    "smin": lambda old, x: old.with_(Op.SMIN, x),
    "smax": lambda old, x: old.with_(Op.SMAX, x),
    "umin": lambda old, x: old.with_(Op.UMIN, x),
    "umax": lambda old, x: old.with_(Op.UMAX, x),
    "swap": lambda _, x: x,
    "csub": lambda old, x: old - old.with_(Op.UMIN, x),
    "cond_sub": lambda old, x: old.ult(x).select(old, old - x),
    "mskor": lambda old, mask, x: old & ~mask | x,
    "wrap": lambda old, x, y: old.ult(x).select(old + y, old - x),
    "cmpswap": lambda old, x, expected: old.eq(expected).select(x, old),
    "cmpst": lambda old, expected, x: old.eq(expected).select(x, old),
}
_FLOAT: dict[str, Function] = {
    "add": lambda f, old, x: f(F.ADD, old, x),
    "pk_add": lambda f, old, x: concat(*map(partial(f, F.ADD), old.fields(16), x.fields(16))),
    "min": lambda f, old, x: f(F.MIN, old, x),
    "max": lambda f, old, x: f(F.MAX, old, x),
    "cmpswap": lambda f, old, x, expected: f(F.EQUAL, old, expected, width=1).select(x, old),
    "cmpst": lambda f, old, expected, x: f(F.EQUAL, old, expected, width=1).select(x, old),
}
_SYNONYMS = {"wrxchg": "swap", "sub_clamp": "csub", "cmpstore": "cmpswap"}


def rule_for(op: str) -> Rule | None:
    if not (match := _IN_MEMORY.fullmatch(op) or _IN_LDS.fullmatch(op)):
        return None
    name, kind = _SYNONYMS.get(match["name"], match["name"]), match["kind"] or "u"
    width = int(match["width"] or (64 if match["pair"] else 32))
    if name.startswith("f"):
        name, kind = name[1:], "f"
    if kind in ("f", "bf"):
        # Only LDS heeds the mode.
        denormals = Denormals.BY_MODE if op.startswith("ds_") else Denormals.KEPT
        f = Floats(FloatFormat[f"{kind}{width}".upper()], Rounding.NEAREST, denormals)
        return (
            partial(_update, partial(_FLOAT[name], f), max(width, 32)) if name in _FLOAT else None
        )
    if name in ("min", "max"):
        name = ("s" if kind == "i" else "u") + name
    return partial(_update, _INTEGER[name], width) if name in _INTEGER else None


def _update(function: Function, width: int, o: Operands) -> list[Assignment]:
    data = concat(o.whole("data"), o.whole("data1")) if "data1" in o else o.whole("data")
    arguments = [Expr(Op.ARGUMENT, width, (), n) for n in range(1 + data.width // width)]
    first = o.register("dst") if "dst" in o else None
    old = None if first is None else Registers(first, width // 32)
    address = address_of(o, width // 8)
    place = Atomic(address, function(*arguments), old)
    return [Assignment(place, data, masked=address.space is not Space.SCALAR)]
