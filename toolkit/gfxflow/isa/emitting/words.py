"""The few instructions that surround a patch, as bytes.

The assembler encodes each once for a processor, with s0 for every register. The scalar formats
keep their registers in the same bits on all generations.
"""

import struct
from collections.abc import Iterable
from functools import cache

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.isa.decoder import decode
from gfxflow.isa.emitting.texts import keeping
from gfxflow.isa.hazards import rules
from gfxflow.isa.hazards.kinds import DEPENDENCY_FIELDS, Kind
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.isa.waits import counted_by, counter_limits, wait_text
from gfxflow.machine.operations import Counter
from gfxflow.machine.registers import SCC
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import Family

WORD = 4
REACH = 1 << 17
"""A branch goes up to this many bytes back, and a word less forwards."""
MOST_WAIT_STATES = 8  # of one s_nop: gfx8 reads only three bits of its operand

_DESTINATION = 16
_FAULTY_DISTANCE = 0x3F * WORD
_TEXTS = {
    "nop": "s_nop 0",
    "idle": "v_nop",
    "branch": "s_branch 0",
    "get": "s_getpc_b64 s[0:1]",
    "add": "s_add_u32 s0, s0, 0x12345",
    "carry": "s_addc_u32 s0, s0, 0",
    "borrow": "s_addc_u32 s0, s0, -1",
    "jump": "s_setpc_b64 s[0:1]",
    **dict(zip(("save", "restore"), keeping(SCC, 1, "s0"), strict=True)),
}
_FORGETTING_NOPS = {32: 4, 64: 8, 0: 8}  # LLVM's counts, by wave size


def aimed(branch: bytes, origin: int, destination: int) -> bytes:
    """Return a direct branch or call that leads from one address to another."""
    return struct.pack("<h", (destination - origin - WORD) // WORD) + branch[2:]


class Emitter:
    """Where a processor needs no such instruction, its bytes are empty."""

    def __init__(self, processor: str, is_expert: bool = False) -> None:
        traits = TargetId(processor).traits
        assert traits
        self._traits, table = traits, hazard_table(processor)
        patterns = [pattern for name, pattern in rules.PATTERNS.items() if table.has(name)]
        cures: int = sum({k for p in patterns for k in DEPENDENCY_FIELDS if p.cures & k})
        forwarding = (rules.FORWARDING_ACROSS_EXEC, rules.TRANSCENDENTAL_IN_FLIGHT)
        cures |= Kind.VA_VDST * any(map(table.has, forwarding))
        cures |= (Kind.VA_VDST | Kind.VM_VSRC) * is_expert
        fields = sum(bits for kind, bits in DEPENDENCY_FIELDS.items() if cures & kind)
        texts = _TEXTS | {name: wait_text({name: 0}, traits) for name in counter_limits(traits)}
        if fields:
            texts["settle"] = f"s_waitcnt_depctr {0xFFFF ^ fields:#x}"
        if traits.family in Family.GFX10_UP:
            texts["end"] = "s_code_end"
        if traits.vgpr_banks:
            texts["banks"] = "s_set_vgpr_msb 0"
        if any(pattern.unprimed_by is Kind.DS_NOP for pattern in patterns):
            texts["forget"] = "ds_nop"
        image = Image(assemble("\n".join(texts.values()), processor, link=False), processor)
        data = bytes(image.code_sections[0].data)
        code = decode(processor, [(0, data)])
        rows = zip(texts, code.address.tolist(), code.size.tolist(), strict=True)
        words = self._words = {name: data[at : at + size] for name, at, size in rows}
        self.nop, self.branch = words["nop"], words["branch"]
        self.filler = words.get("end", self.nop)
        """What follows the end of the code, for the prefetcher to read."""
        self.settle = words.get("settle", b"")
        """Cures the hazards that last until a dependency counter is waited for."""
        self.translated = self.wait([Counter.TRANSLATION])
        self.around_branch = self.wait([Counter.STORE]) if traits.lds_branch_hazard else b""
        """Must stand between an LDS and a memory instruction that have a branch between them."""
        self._scalar_hazards = {
            size: any(
                p.primed_by and (size or p.wave_size) == (p.wave_size or size) for p in patterns
            )
            for size in _FORGETTING_NOPS
        }
        self.before_scalar_write = self.translated + self.settle * bool(cures & Kind.VM_VSRC)
        """Lets earlier memory instructions finish with the SGPRs that they read."""

    def reaches(self, origin: int, destination: int) -> bool:
        """Whether a branch can lead from one address to another."""
        distance = destination - origin - WORD
        is_faulty = self._traits.branch_offset_bug and distance == _FAULTY_DISTANCE
        return -REACH <= distance < REACH and not is_faulty

    def after_scalar_write(self, wave_size: int) -> bytes:
        return self.settle * self._scalar_hazards[wave_size]

    def forget_reads(self, wave_size: int) -> bytes:
        """Undo what a VALU instruction's read does to later writes of an SGPR."""
        return self._words.get("forget", b"") * _FORGETTING_NOPS[wave_size]

    def wait(self, kinds: Iterable[Counter]) -> bytes:
        """Wait until no operation of these kinds is left."""
        wanted, traits = set(kinds), self._traits
        names = (n for n in counter_limits(traits) if wanted.intersection(counted_by(n, traits)))
        return b"".join(self._words[name] for name in names)

    def pause(self, slots: int) -> bytes:
        """Fill the slots that hazards are measured in."""
        if not self._traits.counts_wait_states:
            return self._words["idle"] * slots
        counts = (min(slots - n, MOST_WAIT_STATES) for n in range(0, slots, MOST_WAIT_STATES))
        return b"".join(self._with("nop", count - 1) for count in counts)

    def set_banks(self, new: int, old: int) -> bytes:
        """The nop is for gfx1250, which may drop the instruction after a write of MODE."""
        return self.nop + self._with("banks", old << 8 | new)

    def get_pc(self, pair: int) -> bytes:
        return self._with("get", pair << _DESTINATION)

    def add_low(self, pair: int) -> bytes:
        """The first word of an addition. Its literal is to follow."""
        return self._with("add", pair << _DESTINATION | pair)

    def add_high(self, pair: int, is_negative: bool) -> bytes:
        return self._with("borrow" if is_negative else "carry", pair + 1 << _DESTINATION | pair + 1)

    def set_pc(self, pair: int) -> bytes:
        return self._with("jump", pair)

    def save_scc(self, register: int) -> bytes:
        return self._with("save", register << _DESTINATION)

    def restore_scc(self, register: int) -> bytes:
        return self._with("restore", register << _DESTINATION | register)

    def _with(self, name: str, bits: int) -> bytes:
        return (int.from_bytes(self._words[name][:WORD], "little") | bits).to_bytes(WORD, "little")


emitter = cache(Emitter)
