"""Random C expressions that have no side effect, and one value on every machine.

Signed arithmetic wraps, by -fwrapv. The sign and payload of a NaN never reach another value.
"""

import re
from typing import NamedTuple

from tests.emulate.random_c.values import (
    FLOATS,
    I32,
    INTEGERS,
    SCALARS,
    U32,
    VECTORS,
    Type,
    literal,
)

# In a form, a, b and c are operands of the result's type T, and n and m are of u32. U is T without
# a sign, W its width, and K and L are numbers below that. `holds` is a condition.
_INTEGER = """
    a + b; a - b; a * b; a & b; a | b; a ^ b; ~a; -a; a * b + c; a + b + c; (a ^ b) + c
    a & ~b; a | ~b; ~(a ^ b); (a & b) | c; a ^ b ^ c; (a & b) | (~a & c)
    (U)a << (n & (W - 1)); a >> (n & (W - 1)); (U)a << K; a >> K; ((U)a << K) + b; (U)(a + b) << K
    ((U)a << K) | b; (a >> K) & ((1ul << L) - 1); (T)((U)a << K) >> L
    (U)a << (n & (W - 1)) | (U)a >> (-n & (W - 1)); (U)a << K | (U)b >> 1 >> (W - 1 - K)
    ((U)a >> (n & (W - 1))) & ((1ul << (m & (W - 1))) - 1)
    b == 0 || b == (T)-1 ? a : a / b; b == 0 || b == (T)-1 ? a : a % b; a / (K + 2); a % (K + 2)
    MIN(a, b); MAX(a, b); MIN((T)MIN(a, b), c); MAX((T)MAX(a, b), c); MIN((T)MAX(a, (T)K), (T)99)
    a < 0 ? -a : a; a > b ? a - b : b - a; ADD_SAT(a, b); SUB_SAT(a, b); REVERSE(a)
    __builtin_popcountl((U)a) + b; a ? __builtin_clzl((U)a) : 64; a ? __builtin_ctzl((U)a) : W
    __builtin_bswap64(a) >> (64 - W); (n & 0xffffff) * (m & 0xffffff) + a; (u64)n * m + a
    (i64)(i32)n * (i32)m + a; (u64)n * m >> 32; (i64)(i32)n * (i32)m >> 32
    ((i32)(n << 8) >> 8) * ((i32)(m << 8) >> 8); (n & 0xff00ff) | (m >> 8 & 0xff00) | m << 24
    (n & 255) * (m & 255) + (n >> 8 & 255) * (m >> 8 & 255) + (n >> 24) * (m >> 24) + a
    (unsigned __int128)(U)a * (U)b >> W; a + holds; a - holds; holds ? a : b; holds
    __builtin_add_overflow(a, b, &a) + c; __builtin_mul_overflow(a, b, &a) ? c : a
"""
_FLOAT = """
    a + b; a - b; a * b; a / b; a + b; a * b; a / b; 1 / a; -a; ROUNDED(fabs, a); (T)(a * b) + c
    FMA(a, b, c); FMA(a, b, c); FMA((T)-a, b, (T)ROUNDED(fabs, c)); SQRT(a); SQRT((T)(a * a))
    FMIN(a, b); FMAX(a, b); FMIN((T)FMIN(a, b), c); FMAX((T)FMIN(a, b), c); a < b ? a : b
    FMIN((T)FMAX(a, (T)0), (T)1) + (T)0; MINIMUM(a, b); MAXIMUM(a, b); holds ? a : b
    ROUNDED(floor, a); ROUNDED(ceil, a); ROUNDED(trunc, a); ROUNDED(rint, a); ROUNDED(round, a)
    b != b ? a : (T)__builtin_copysign(a, b); __builtin_ldexp(a, (i8)n); (T)(a + b) * 2
    _Generic(a, f32: __builtin_ldexpf(a, (i8)n), default: a)
    _Generic(a, f64: __builtin_frexp(a, &(int){0}), default: __builtin_frexpf(a, &(int){0}))
"""
_INTEGER_VECTOR = """
    a + b; a - b; a * b; a * b + c; a & b; a | b; a ^ b; ~a; -a; a >> K; a >> (b & (W - 1))
    a << (b & (W - 1)); (T)(a < b) & c; EACH(MIN, a, b); EACH(MAX, a, b)
    EACH(ADD_SAT, a, b); EACH(SUB_SAT, a, b)
"""
_FLOAT_VECTOR = """
    a + b; a - b; a * b; a / b; -a * b; EACH_FMA(a, b, c); EACH(FMIN, a, b); EACH(MAXIMUM, a, b)
"""
_ORDER = "a < b; a <= b; a > b; a >= b; a == b; a != b; holds && a < b; holds || a > b"
_INTEGER_TEST = f"{_ORDER}; a & 1; a >> K & 1; (a & 3) == 0; holds != (a < b)"
_FLOAT_TEST = f"""{_ORDER}; !(a < b); !(a >= b); a < b || a > b; a != a; a != a || b != b
    __builtin_isinf(a) != 0; __builtin_isfinite(a) != 0"""

_OPERAND = re.compile(r"\b([abcnm]|holds)\b")
_PLACEHOLDER = re.compile(r"\b[TUWKL]\b")


def _forms(text):
    return [form.strip() for form in re.split(r"[;\n]", text) if form.strip()]


class Variable(NamedTuple):
    """Its name has `{}` for an index if it is an array, of ``length`` items."""

    name: str
    type: Type
    is_uniform: bool = False
    is_writable: bool = False
    length: int = 0


class Expressions:
    """A uniform expression has one value in a workgroup, so it goes to the scalar unit."""

    def __init__(self, rng):
        self.rng = rng
        self.scope = []

    def value(self, type, depth, uniform=False):
        rng = self.rng
        uniform = uniform or rng.random() < 0.12
        if depth <= 0:
            return self._leaf(type, uniform)
        if rng.random() < 0.25:
            make = self._assembled if type.count > 1 else self._converted
            return make(type, depth - 1, uniform)
        if type.count > 1:
            forms = _FLOAT_VECTOR if type.kind == "f" else _INTEGER_VECTOR
        else:
            forms = _FLOAT if type.kind == "f" else _INTEGER
        return self._filled(rng.choice(_forms(forms)), type, type, depth - 1, uniform)

    def condition(self, depth, uniform=False):
        type = self.rng.choice(SCALARS)
        form = self.rng.choice(_forms(_FLOAT_TEST if type.kind == "f" else _INTEGER_TEST))
        return self._filled(form, type, I32, depth, uniform)

    def place(self, variable, uniform=False):
        if not variable.length:
            return variable.name
        scalars = [v for v in self._visible(uniform) if v.type.kind != "f" and not v.length]
        index = self.rng.choice([v for v in scalars if v.type.count == 1]).name
        return variable.name.format(f"(u32){index} % {variable.length}")

    def _visible(self, uniform):
        return [v for v in self.scope if v.is_uniform or not uniform]

    def _filled(self, form, type, result, depth, uniform):
        rng = self.rng
        names = {"T": type, "U": type.unsigned, "W": type.bits}
        names |= {name: rng.randrange(type.bits) for name in "KL"}
        form = _PLACEHOLDER.sub(lambda match: str(names[match[0]]), form)
        used, operands = _OPERAND.findall(form), {}
        for name in dict.fromkeys(used):
            below = depth - (rng.random() < 0.4)
            if name == "holds":
                operands[name] = I32, f"!!{self.condition(below - 1, uniform)}"
            else:
                of = U32 if name in "nm" else type
                operands[name] = of, self.value(of, below, uniform)
        if len(used) == len(operands) and not re.search(r"[A-Z]\(", form):
            return f"({result})({_OPERAND.sub(lambda match: f'({operands[match[0]][1]})', form)})"
        # An operand that stands twice, or goes to a macro, is written once.
        declarations = "".join(f"{of} {name} = {text}; " for name, (of, text) in operands.items())
        return f"({{ {declarations}({result})({form}); }})"

    def _leaf(self, type, uniform):
        rng = self.rng
        if rng.random() < 0.15:
            return literal(rng, type)
        visible = self._visible(uniform)
        if alike := [v for v in visible if v.type == type]:
            varying = [v for v in alike if not v.is_uniform]
            if varying or uniform:
                return self.place(rng.choice(alike + 2 * varying), uniform)
        index = "group_id" if uniform else "id"
        if type.count == 1:
            return f"in->{type}s[({index} + {rng.randrange(32)}) % INPUTS]"
        return f"((const {type} *)in->{type.element}s)[{index} % (INPUTS / {type.count})]"

    def _converted(self, type, depth, uniform):
        rng = self.rng
        if rng.random() < 0.15 and (whole := [v for v in VECTORS if v.element == type]):
            vector = rng.choice(whole)
            index = rng.choice([rng.randrange(vector.count), self.value(U32, 0, uniform)])
            return f"({self.value(vector, depth, uniform)})[{index} % {vector.count}]"
        source = rng.choice(rng.choice([INTEGERS, FLOATS]))
        value = self.value(source, depth, uniform)
        changes_kind = (source.kind == "f") != (type.kind == "f")
        if changes_kind and source.bits == type.bits and rng.random() < 0.5:
            if source.kind == "f":
                return (
                    f"({{ {source} a = {value}; ({type})(a != a ? 1 : AS({type}, {source}, a)); }})"
                )
            return f"({{ {type} a = AS({type}, {source}, {value}); a != a ? ({type})1 : a; }})"
        if changes_kind and source.kind == "f":
            high = 2.0 ** (type.bits - (type.kind == "i"))
            low = -1.0 if type.kind == "u" else -high
            fits = f"a > ({source}){low} && a < ({source}){high}"
            return f"({{ {source} a = {value}; ({type})({fits} ? ({type})a : 7); }})"
        return f"({type})({value})"

    def _assembled(self, type, depth, uniform):
        rng, choice = self.rng, self.rng.random()
        if choice < 0.4:
            picks = ", ".join(str(rng.randrange(2 * type.count)) for _ in range(type.count))
            both = ", ".join(self.value(type, depth, uniform) for _ in range(2))
            return f"__builtin_shufflevector({both}, {picks})"
        if choice < 0.7:
            fitting = [v for v in VECTORS if v.count == type.count and v.kind in ("iu" + type.kind)]
            source = self.value(rng.choice(fitting), depth, uniform)
            return f"__builtin_convertvector({source}, {type})"
        elements = (self.value(type.element, 0, uniform) for _ in range(type.count))
        return f"(({type}){{{', '.join(elements)}}})"
