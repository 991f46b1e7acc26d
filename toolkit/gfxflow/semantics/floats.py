"""The floating-point operators, their formats, and the modes that bear on them.

>>> from gfxflow.semantics.expressions import read
>>> Floats(FloatFormat.F32)(FloatFunction.ADD, read(0), read(1))
float(s0, s1, add.f32)
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum, auto
from typing import NamedTuple

from gfxflow.machine.traits import Traits
from gfxflow.semantics.expressions import Expr, Op


class FloatFormat(Enum):
    """Each has its name in NumPy or ml-dtypes, and its width."""

    F16 = "float16", 16
    BF16 = "bfloat16", 16
    F32 = "float32", 32
    F64 = "float64", 64
    FP8 = "float8_e4m3fn", 8
    BF8 = "float8_e5m2", 8
    FP8_FNUZ = "float8_e4m3fnuz", 8
    BF8_FNUZ = "float8_e5m2fnuz", 8
    FP4 = "float4_e2m1fn", 4

    def __init__(self, dtype: str, width: int) -> None:
        self.dtype, self.width, self.sign = dtype, width, 1 << width - 1

    @classmethod
    def named(cls, name: str, traits: Traits) -> FloatFormat:
        """Return what a name such as ``fp8`` in an operation's own stands for on a target."""
        return cls[name.upper() + "_FNUZ" * (traits.fnuz_floats and name in ("fp8", "bf8"))]


class Rounding(IntEnum):
    """Numbered as in MODE."""

    NEAREST = 0
    UP = 1
    DOWN = 2
    TO_ZERO = 3


class Denormals(Enum):
    BY_MODE = auto()
    FLUSHED = auto()
    KEPT = auto()


class FloatFunction(StrEnum):
    """A result is the exact one, rounded once, unless its comment says otherwise."""

    ADD = auto()
    MUL = auto()
    FMA = auto()
    LDEXP = auto()  # by a signed word
    CONVERT = auto()
    FROM_SIGNED = auto()
    FROM_UNSIGNED = auto()
    TO_SIGNED = auto()  # cut towards zero, and saturated; a NaN gives 0
    TO_UNSIGNED = auto()

    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    RNDNE = auto()
    FRACT = auto()  # always below 1
    FREXP_MANT = auto()
    FREXP_EXP = auto()  # 0 for an infinity or a NaN

    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    UNORDERED = auto()
    CLASSIFY = auto()  # its number among the ten of v_cmp_class, which flushes nothing
    MIN = auto()  # -0 is below 0. A NaN loses, unless it signals in IEEE mode
    MAX = auto()
    MINIMUM = auto()  # a NaN wins
    MAXIMUM = auto()
    CLAMP = auto()  # to [0, 1]
    SCALE_OUTPUT = auto()  # LDEXP where the mode allows output modifiers, with no -0 or denormal

    # The hardware only approximates these.
    RCP = auto()
    RSQ = auto()
    SQRT = auto()
    EXP = auto()  # to base 2
    LOG = auto()
    SIN = auto()  # of whole turns
    COS = auto()
    TANH = auto()

    # The steps of a division. The first three end in the divisor and the dividend.
    DIV_SCALE = auto()  # one of the two, moved to where no step overflows or underflows
    DIV_RESCALES = auto()  # whether that changes the quotient
    DIV_FIXUP = auto()  # the quotient, with the special cases put right
    DIV_FMAS = auto()  # FMA, moved back before its rounding if the bit that follows is set
    TRIG_PREOP = auto()  # 53 bits of 2 / pi


class FloatOperation(NamedTuple):
    """The ``value`` of `Op.FLOAT`. Operands and results that are no floats have no format."""

    function: FloatFunction
    source: FloatFormat
    result: FloatFormat
    rounding: Rounding | None
    """None for that of the mode."""
    denormals: Denormals

    def __str__(self) -> str:
        formats = dict.fromkeys((self.result, self.source))
        return ".".join((self.function, *(each.name.lower() for each in formats)))


@dataclass(frozen=True, slots=True)
class Floats:
    """Makes the expressions of one kind of arithmetic."""

    format: FloatFormat
    rounding: Rounding | None = None
    denormals: Denormals = Denormals.BY_MODE

    def __call__(self, function: FloatFunction, *args: Expr, width: int | None = None) -> Expr:
        operation = FloatOperation(
            function, self.format, self.format, self.rounding, self.denormals
        )
        return Expr(Op.FLOAT, width or self.format.width, args, operation)

    def converted(self, value: Expr, source: FloatFormat) -> Expr:
        operation = FloatOperation(
            FloatFunction.CONVERT, source, self.format, self.rounding, self.denormals
        )
        return Expr(Op.FLOAT, self.format.width, (value,), operation)

    def negated(self, value: Expr) -> Expr:
        return value ^ self.format.sign


class FloatMode(NamedTuple):
    """What the MODE register says of arithmetic in one format."""

    rounding: Rounding
    flushes_inputs: bool
    flushes_outputs: bool
    signals: bool
    """IEEE mode: a signalling NaN wins a minimum or maximum."""
    clamps_nan: bool
    scales_output: bool
    saturates: bool
    """Whether a result that is too large becomes the largest number."""

    @classmethod
    def of(cls, register: int, format: FloatFormat, traits: Traits) -> FloatMode:
        shift = 0 if format is FloatFormat.F32 else 2
        is_ieee_format = format in (FloatFormat.F16, FloatFormat.F32, FloatFormat.F64)
        keeps = register >> 4 + shift & 3 if is_ieee_format else 3
        rounding = Rounding(register >> shift & 3 if is_ieee_format else 0)
        signals = traits.ieee_mode and bool(register >> 9 & 1)
        return cls(
            rounding,
            flushes_inputs=not keeps & 1,
            flushes_outputs=not keeps & 2,
            signals=signals,
            clamps_nan=not traits.ieee_mode or bool(register >> 8 & 1),
            scales_output=not (traits.ieee_mode and (signals or keeps & 2)),
            saturates=bool(register >> 23 & 1) and (format is FloatFormat.F16 or format.width < 16),
        )
