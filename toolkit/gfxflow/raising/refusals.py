"""Why code is not carried over."""

from enum import StrEnum


class LiftReason(StrEnum):
    """The codes are stable."""

    OPAQUE = "opaque-instruction"
    UNRESOLVED = "unresolved-site"
    OUTSIDE = "outside-call"
    LEAVES = "leaves-the-code"
    DESCRIPTOR = "descriptor"
    RELOCATION = "relocation"
    MODE = "mode"
    HARDWARE = "hardware-state"
    STACK = "stack"
    SCALAR_STORE = "scalar-store"
    WAVE_SIZE = "wave-size"
    LDS = "lds-size"
    MATRIX = "matrix-shape"
    OPERATION = "missing-operation"
    NO_KERNEL = "not-a-kernel"
    COMPILER = "compiler"
    DIFFERENT = "different-results"


class Unraisable(Exception):
    """``index`` is that of the instruction, which whoever knows it fills in."""

    def __init__(self, reason: LiftReason, cause: str, index: int | None = None) -> None:
        super().__init__(cause)
        self.reason, self.cause, self.index = reason, cause, index

    def at(self, index: int) -> "Unraisable":
        return Unraisable(self.reason, self.cause, index)
