"""Gives each operation one name on all processors, by way of LLVM's pseudo opcodes."""

import functools
import re

from tools.isagen.corrections import RENAMED
from tools.isagen.encodings import generation_of
from tools.isagen.llvm import Opcode, Probe

# The first of these that has an operation spells it.
SPELLERS = (
    *(("gfx950", 64), ("gfx906", 64), ("gfx90a", 64), ("gfx908", 64), ("gfx1030", 32)),
    *(("gfx1013", 32), ("gfx1151", 32), ("gfx1201", 32), ("gfx1251", 32), ("gfx803", 64)),
)


def stem(mnemonic: str) -> str:
    return re.sub(r"(_e32|_e64)?(_dpp|_sdwa)?$", "", mnemonic, count=1)


@functools.cache
def _operation(pseudo: str) -> str:
    """Strip from a pseudo opcode what tells its encodings and addressing modes apart."""
    suffixes = (
        r"e32|e64|dpp8?|sdwa|t16|fake16|(?<!16_)gfx9|gfx\d\d+\w?|vi|si|ci|V\d+|nsa|pseudo|w32|w64|twoaddr|threeaddr"
        r"|VBUFFER|OFFSET|OFFEN|IDXEN|BOTHEN|TFE|SADDR|SVS|ST|(?<!TTRACEDATA_)IMM|SGPR|M0|vgprcd|mac|[av]cd|agpr"
    )
    name = re.sub(rf"_({suffixes})(?=_|$)", "", pseudo)
    return name if name.startswith(("DS_", "S_SENDMSG", "IMAGE")) else name.replace("_RTN", "")


class Names:
    def __init__(self) -> None:
        self._spelling: dict[str, str] = {}
        self._by_mnemonic: dict[tuple[str, str], str] = {}  # by generation and stem
        with Probe(*SPELLERS[0]) as probe:
            opcodes = probe.opcodes()
        samples = sorted({opcode.sample for opcode in opcodes.values()})
        for speller in SPELLERS:
            with Probe(*speller) as probe:
                for answer in filter(None, probe.decode(samples)):
                    operation = _operation(opcodes[answer.opcode].pseudo)
                    mnemonic = stem(answer.text.split()[0])
                    if opcodes[answer.opcode].pseudo != opcodes[answer.opcode].name:
                        op = self._spelling.setdefault(operation, mnemonic)
                        self._by_mnemonic.setdefault((generation_of(speller[0]), mnemonic), op)

    def op(self, generation: str, mnemonic: str, opcode: Opcode | None = None) -> str:
        """Name an operation by its pseudo opcode, or else as others with its mnemonic are."""
        name = opcode and self._spelling.get(_operation(opcode.pseudo))
        name = name or self._by_mnemonic.get((generation, stem(mnemonic)), stem(mnemonic))
        return RENAMED.get(name, name)
