"""The text of immediates that are too wide for a lookup table.

The generator tries each style on LLVM's output and records the one that fits, with the symbolic
names that it saw.
"""

from collections.abc import Callable, Mapping
from functools import partial

Names = Mapping[str, str]  # by decimal value, as JSON keeps them
Style = Callable[[int, Names], str]
Counts = list[tuple[str, int, int]]  # a counter's name, its count and the most that fits

_COUNTERS = ("vmcnt", "expcnt", "lgkmcnt")
_DEPENDENCY_COUNTERS = (
    ("hold_cnt", 7, 1),
    ("sa_sdst", 0, 1),
    ("va_vdst", 12, 15),
    ("va_sdst", 9, 7),
    ("va_ssrc", 8, 1),
    ("va_vcc", 1, 1),
    ("vm_vsrc", 2, 7),
)
_DELAYS = (
    "NO_DEP",
    *(f"VALU_DEP_{n}" for n in range(1, 5)),
    *(f"TRANS32_DEP_{n}" for n in range(1, 4)),
    "FMA_ACCUM_CYCLE_1",
    *(f"SALU_CYCLE_{n}" for n in range(1, 4)),
)
_SKIPS = ("SAME", "NEXT", *(f"SKIP_{n}" for n in range(1, 5)))


def sign_extend(value: int, width: int) -> int:
    return value - (value >> (width - 1) << width)


def _small(value: int, _: Names) -> str:
    return str(value) if -16 <= value <= 64 else hex(value & 0xFFFF)


def _unless_idle(counters: Counts) -> str:
    """Name the counters that are waited for, or all if none is."""
    waited = [counter for counter in counters if counter[1] != counter[2]]
    return " ".join(f"{name}({value})" for name, value, _ in waited or counters)


def _wait_low(vector_limit: int, scalar_limit: int, value: int) -> Counts:
    vector = (value & 15 | value >> 14 << 4) & vector_limit
    values = (vector, value >> 4 & 7, value >> 8 & scalar_limit)
    return list(zip(_COUNTERS, values, (vector_limit, 7, scalar_limit), strict=True))


def _wait_high(value: int) -> Counts:
    values = (value >> 10, value & 7, value >> 4 & 63)
    return list(zip(_COUNTERS, values, (63, 7, 63), strict=True))


WAIT_FIELDS: Mapping[str, Callable[[int], Counts]] = {
    "gfx8": partial(_wait_low, 15, 15),
    "gfx9": partial(_wait_low, 63, 15),
    "gfx10": partial(_wait_low, 63, 63),
    "gfx11": _wait_high,
}
"""The counts in the immediate of ``s_waitcnt``, by generation."""


def _wait(generation: str, value: int, _: Names) -> str:
    return _unless_idle(WAIT_FIELDS[generation](value))


def _dependencies(first: int, value: int, _: Names) -> str:
    fields = _DEPENDENCY_COUNTERS[first:]
    if value & ~sum(limit << shift for _, shift, limit in fields):
        return hex(value)
    return _unless_idle(
        [(f"depctr_{name}", value >> shift & limit, limit) for name, shift, limit in fields]
    )


def _delay(value: int, _: Names) -> str:
    parts = []
    for name, kind, index, choices in (
        ("instid0", "instid", value & 15, _DELAYS),
        ("instskip", "instskip", value >> 4 & 7, _SKIPS),
        ("instid1", "instid", value >> 7 & 15, _DELAYS),
    ):
        if index:
            choice = choices[index] if index < len(choices) else f"/* invalid {kind} value */"
            parts.append(f"{name}({choice})")
    return " | ".join(parts) or "0"


def _hardware_register(value: int, names: Names) -> str:
    name = names.get(str(value & 63), value & 63)
    offset, width = value >> 6 & 31, (value >> 11) + 1
    return f"hwreg({name})" if (offset, width) == (0, 32) else f"hwreg({name}, {offset}, {width})"


def _message(used: int, value: int, names: Names) -> str:
    if name := names.get(str(value & used)):
        return name
    if value & ~used:
        return str(value)
    if used == 0xFF:
        return f"sendmsg({value}, 0, 0)"
    return f"sendmsg({value & 15}, {value >> 4 & 7}, {value >> 8})"


def _version(value: int, names: Names) -> str:
    if value & 0x1F00:
        return hex(value)
    flags = [name for bit, name in enumerate(("W64", "W32", "MDP"), 13) if value >> bit & 1]
    text = names.get(str(value & 255), str(value & 255))
    for position, flag in enumerate(flags):
        text = f"{f'({text})' if position else text}|UC_VERSION_{flag}_BIT"
    return text


def _index_mode(value: int, _: Names) -> str:
    if value > 15:
        return hex(value)
    modes = [name for bit, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")) if value >> bit & 1]
    return f"gpr_idx({','.join(modes)})"


def _lanes(value: int, width: int, count: int) -> str:
    return ",".join(str(value >> width * lane & (1 << width) - 1) for lane in range(count))


def _swizzle(rotates: bool, value: int, _: Names) -> str:
    if rotates and value >= 0xE000:
        return f"swizzle(FFT,{value & 31})"
    if rotates and value >= 0xC000:
        return f"swizzle(ROTATE,{value >> 10 & 1},{value >> 5 & 31})"
    if value >> 8 == 0x80:
        return f"swizzle(QUAD_PERM,{_lanes(value, 2, 4)})"
    if value >> 15:
        return str(value)
    keep, force, invert = value & 31, value >> 5 & 31, value >> 10
    if keep == 31 and not force and invert.bit_count() == 1:
        return f"swizzle(SWAP,{invert})"
    if keep == 31 and not force and invert and (invert + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{invert + 1})"
    group = 32 - keep
    if group > 1 and group.bit_count() == 1 and force < group and not invert:
        return f"swizzle(BROADCAST,{group},{force})"
    from_zero, from_one = force ^ invert, (keep | force) ^ invert
    pattern = "".join(
        "0pi1"[(from_zero >> bit & 1) * 2 + (from_one >> bit & 1)] for bit in range(4, -1, -1)
    )
    return f'swizzle(BITMASK_PERM,"{pattern}")'


STYLES: Mapping[str, Style] = {
    "decimal": lambda value, _: str(value),
    "hex": lambda value, _: hex(value),
    "small": _small,
    "lanes": lambda value, _: f"[{_lanes(value, 3, 8)}]",
    **{f"wait_{generation}": partial(_wait, generation) for generation in WAIT_FIELDS},
    "dependencies": partial(_dependencies, 1),
    "dependencies_with_hold": partial(_dependencies, 0),
    "delay": _delay,
    "hardware_register": _hardware_register,
    "message": partial(_message, 0xFF),
    "message_with_operation": partial(_message, 0x37F),
    "version": _version,
    "index_mode": _index_mode,
    "swizzle": partial(_swizzle, False),
    "swizzle_or_rotate": partial(_swizzle, True),
}
