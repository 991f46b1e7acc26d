"""One integer space for the 32-bit registers of every target.

The numbers are those of gfx10's operand encoding where it has one, whatever a target's own
encoding is. ``null`` and the read-only constants (``src_shared_base`` ...) are not registers.

A set of registers is an integer, with bit ``r`` for register ``r``.
"""

from collections.abc import Iterator

SGPR_COUNT = 106
VCC_LO = 106
VCC_HI = 107
TTMP0 = 108
TTMP_COUNT = 16
M0 = 124
EXEC_LO = 126
EXEC_HI = 127
SCC = 128
MODE = 129
FLAT_SCRATCH_LO = 130
FLAT_SCRATCH_HI = 131
XNACK_MASK_LO = 132
XNACK_MASK_HI = 133
TBA_LO = 134
TBA_HI = 135
TMA_LO = 136
TMA_HI = 137
VGPR0 = 256
VGPR_COUNT = 1024
VGPR_BANK_SIZE = 256
AGPR0 = VGPR0 + VGPR_COUNT
AGPR_COUNT = 256
REGISTER_COUNT = AGPR0 + AGPR_COUNT

SPECIAL_NAMES = {
    VCC_LO: "vcc_lo",
    VCC_HI: "vcc_hi",
    M0: "m0",
    EXEC_LO: "exec_lo",
    EXEC_HI: "exec_hi",
    SCC: "scc",
    MODE: "mode",
    FLAT_SCRATCH_LO: "flat_scratch_lo",
    FLAT_SCRATCH_HI: "flat_scratch_hi",
    XNACK_MASK_LO: "xnack_mask_lo",
    XNACK_MASK_HI: "xnack_mask_hi",
    TBA_LO: "tba_lo",
    TBA_HI: "tba_hi",
    TMA_LO: "tma_lo",
    TMA_HI: "tma_hi",
}


def register_name(register: int) -> str:
    """Return a register's name in assembly.

    >>> register_name(4), register_name(VGPR0 + 300), register_name(EXEC_LO)
    ('s4', 'v300', 'exec_lo')
    """
    if register >= AGPR0:
        return f"a{register - AGPR0}"
    if register >= VGPR0:
        return f"v{register - VGPR0}"
    if register < SGPR_COUNT:
        return f"s{register}"
    if TTMP0 <= register < TTMP0 + TTMP_COUNT:
        return f"ttmp{register - TTMP0}"
    return SPECIAL_NAMES.get(register, f"reserved{register}")


def range_name(register: int, count: int) -> str:
    """Return the name in assembly of ``count`` registers from ``register`` on.

    >>> range_name(4, 2), range_name(VCC_LO, 2), range_name(AGPR0, 1)
    ('s[4:5]', 'vcc', 'a0')
    """
    name = register_name(register)
    if count == 1:
        return name
    if register in SPECIAL_NAMES:
        return name.removesuffix("_lo")
    file = name.rstrip("0123456789")
    first = int(name[len(file) :])
    return f"{file}[{first}:{first + count - 1}]"


def in_bank(register: int, bank: int) -> int:
    """Return the VGPR that an operand means under one of gfx1250's four banks."""
    return register + bank * VGPR_BANK_SIZE


def span(first: int, count: int = 1) -> int:
    """Return the set of ``count`` registers from ``first`` on."""
    return (1 << count) - 1 << first


def members(registers: int) -> Iterator[int]:
    """Yield the registers of a set in ascending order."""
    while registers:
        lowest = registers & -registers
        yield lowest.bit_length() - 1
        registers ^= lowest


SGPRS = span(0, SGPR_COUNT)
VGPRS = span(VGPR0, VGPR_COUNT)
AGPRS = span(AGPR0, AGPR_COUNT)
VECTORS = VGPRS | AGPRS
EVERYTHING = span(0, REGISTER_COUNT)
EXEC = span(EXEC_LO, 2)
VCC = span(VCC_LO, 2)
