"""A code object in the emulator's memory, relocated to a base of its own."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.binary.names import demangle
from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import (
    MOST_OBJECT_BYTES,
    OBJECT_BASE,
    Allocation,
    GlobalMemory,
    InstructionFault,
)
from gfxflow.emulate.launch.arguments import BadLaunch, array_bytes, by_value
from gfxflow.flow.program import Program
from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.tables.loading import MOST_WORDS

_NOWHERE = 0xDEAD << 32  # where an imported symbol points, so that only its use is a fault
_MOST_NAMES = 8


class LoadedObject:
    def __init__(self, program: Program, wave_size: int, memory: GlobalMemory) -> None:
        image = self._image = program.image
        self._code = program.instructions.with_wave_sizes(wave_size)
        self._wave_size = wave_size
        if any(section.address + section.size > MOST_OBJECT_BYTES for section in image.sections):
            raise BadLaunch(f"its sections reach past {MOST_OBJECT_BYTES >> 30} GiB, the limit")
        self._sections: dict[int, Array] = {}
        for section in (section for section in image.sections if section.size):
            data = np.frombuffer(section.data, np.uint8)
            if not section.executable:
                data = np.zeros(section.size, np.uint8)
                data[: len(section.data)] = section.data
            self._sections[section.address] = data
            seen = data.view()
            seen.flags.writeable = not (section.read_only or section.executable)
            memory.place(Allocation(section.name, OBJECT_BASE + section.address, seen))
        for address, _ in image.opaque:
            if not image.is_code(address):
                raise BadLaunch(f"the relocation at {address:#x} is of a kind that is not applied")
        for address, target in image.pointers.items():
            if (slot := self._data(address, POINTER_SIZE)) is not None:
                value = _NOWHERE if isinstance(target, str) else OBJECT_BASE + target
                slot.view("<u8")[0] = value & (1 << 64) - 1

    def fetch(self, pc: int) -> Instruction | None:
        """Return the instruction at a PC, wherever a listing would have it start."""
        address, image = pc - OBJECT_BASE, self._image
        if (section := image.section_at(address)) is None or not section.executable:
            return None
        if (index := self._code.index_of(address)) is not None:
            instruction = self._code.at(index)
        else:
            data = bytes(section.data[address - section.address :][: 4 * MOST_WORDS])
            if len(data) < 4:
                return None
            instruction = _decoded(image.target.processor, data, self._wave_size)
        if image.is_opaque(address, instruction.size):
            raise InstructionFault(f"the instruction at {address:#x} needs the linker first")
        return instruction

    def describe(self, pc: int) -> str:
        address = pc - OBJECT_BASE
        if name := self._image.imports.get(address):
            return f"for {demangle(name)}, which the object does not define"
        if pc == _NOWHERE:
            return "for a symbol that the object does not define"
        return (
            f"for {address:#x}" if 0 <= address < MOST_OBJECT_BYTES else f"for the address {pc:#x}"
        )

    def set_variables(self, variables: Mapping[str, object]) -> None:
        for name, value in variables.items():
            place, what = self.variable(name), f"variable {name}"
            if isinstance(value, np.ndarray):
                given = array_bytes(value, what)
            else:
                given = np.frombuffer(by_value(value, len(place), what, None), np.uint8)
            if len(given) > len(place):
                raise BadLaunch(f"{what} has {len(place):,} bytes, and was given {len(given):,}")
            place[: len(given)] = given

    def read_variables(self, variables: Mapping[str, object]) -> None:
        """Bring the arrays that were given for variables up to date."""
        for name, value in variables.items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                array_bytes(value, name)[:] = self.variable(name)[: value.nbytes]

    def variable(self, name: str) -> Array:
        known = self._image.variables
        found = {s.address: s for s in known if s.name == name} or {
            s.address: s for s in known if demangle(s.name) == name
        }
        if len(found) > 1:
            raise BadLaunch(f"{len(found)} variables are called {name}")
        for symbol in found.values():
            if (place := self._data(symbol.address, symbol.size)) is not None:
                return place
        names = ", ".join(demangle(symbol.name) for symbol in known[:_MOST_NAMES])
        more = ", ..." * (len(known) > _MOST_NAMES)
        raise BadLaunch(f"there is no variable {name}; the object has {names + more or 'none'}")

    def _data(self, address: int, size: int) -> Array | None:
        section = self._image.section_at(address)
        if section is None or section.executable or address + size > section.address + section.size:
            return None
        return self._sections[section.address][address - section.address :][:size]


@lru_cache(maxsize=1 << 10)
def _decoded(processor: str, data: bytes, wave_size: int) -> Instruction:
    return decode(processor, [(0, data)]).with_wave_sizes(wave_size).at(0)
