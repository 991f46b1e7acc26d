"""What a straight-line function leaves behind."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.machine.registers import EXEC_HI, register_name
from gfxflow.semantics.modes import Mode
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import Op, Term, Terms
from gfxflow.symbolic.evaluation import entry
from gfxflow.symbolic.evaluation.machine import execute
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.state import State, register_input, split

MAX_INSTRUCTIONS = 100_000
_LINK = (RETURN_ADDRESS, RETURN_ADDRESS + 1)
_OBSTACLES = {
    Control.BRANCH: "branches",
    Control.CONDITIONAL: "branches",
    Control.CALL: "makes a call",
    Control.INDIRECT_CALL: "makes a call",
    Control.INVALID: "has a word that does not decode",
}


@dataclass(frozen=True)
class Subject:
    """A function of one build."""

    layout: Layout
    function: FunctionSpan
    pointers: Mapping[int, tuple[int, object]] | None = None
    """By the index of an instruction that completes a PC-relative address: the index of its
    get-PC, and what the address means in any build."""

    @cached_property
    def kernel(self) -> Kernel | None:
        kernels, address = self.layout.program.image.kernels, self.function.address
        position = bisect_left(kernels, address, key=lambda kernel: kernel.entry)
        return next((k for k in kernels[position : position + 1] if k.entry == address), None)

    def straight_line(self) -> range:
        """Return the indices from the entry up to the closing ``s_endpgm`` or jump."""
        code, start = self.layout.code, self.function.start
        if self.kernel is not None and self.kernel.preload_entry is not None:
            start = code.index_of(self.kernel.preload_entry) or self.function.stop
        changes = np.flatnonzero(code.control[start : self.function.stop])
        if not len(changes):
            raise Undecided("runs past its end")
        last = start + int(changes[0])
        closing = code.at(last)
        if closing.op != ("s_endpgm" if self.kernel else "s_setpc_b64"):
            raise Undecided(_OBSTACLES.get(closing.control, f"ends in {closing.mnemonic}"))
        if last - start > MAX_INSTRUCTIONS:
            raise Undecided(f"has more than {MAX_INSTRUCTIONS:,} instructions")
        return range(start, last + 1)

    @property
    def wave_size_is_known(self) -> bool:
        return bool(self.layout.code.wave_size[self.function.start])

    @cached_property
    def wave_size(self) -> int:
        """The wave size; where it is unknown, 64 only if the code names the upper exec."""
        code, function = self.layout.code, self.function
        if self.wave_size_is_known:
            return int(code.wave_size[function.start])
        operands = (
            operand
            for index in range(function.start, function.stop)
            for operand in code.at(index).operands.values()
        )
        wide = any(o.register is not None and o.register + o.count == EXEC_HI + 1 for o in operands)
        return 64 if wide else 32

    def mode_at(self, index: int) -> Mode:
        modes = self.layout.modes
        return Mode() if modes is None else Mode(int(modes.value[index]), int(modes.unknown[index]))


def initial_state(
    subject: Subject, terms: Terms, normal: Normalizer, work_items: Sequence[int]
) -> State:
    """Return the state at a function's entry."""
    target, kernel = subject.layout.program.image.target, subject.kernel
    wave_size = subject.wave_size
    if kernel is None:
        state = State(normal, wave_size, partial(register_input, terms), terms.of(1))
        state.registers |= entry.function_registers(terms, target, wave_size)
    else:
        state = State(normal, wave_size, partial(_undefined, terms), terms.of(1))
        state.arguments = entry.Arguments(terms, kernel)
        state.float_mode = (entry.float_mode(kernel),)
        state.registers |= entry.kernel_registers(
            terms, target, kernel, state.arguments, work_items
        )
    state.version = target.isa_version or state.version
    return state


def final_state(
    subject: Subject, terms: Terms, normal: Normalizer, work_items: Sequence[int]
) -> State:
    """Run a function to its end, or raise ``Undecided``."""
    code, pointers = subject.layout.code, subject.pointers or {}
    *indices, last = subject.straight_line()
    state = initial_state(subject, terms, normal, work_items)
    for index in indices:
        state.mode = subject.mode_at(index)
        execute(state, code.at(index))
        if index in pointers:
            origin, meaning = pointers[index]
            pointer = terms.make(Op.APPLY, (), ("address", meaning), (0, entry.POINTER))
            state.registers |= state.assign(code.at(origin).operands["dst"], split(pointer, 2))
    if subject.kernel is None and not _returns(state, code.at(last)):
        raise Undecided("ends in a jump that is not its return")
    return state


def _returns(state: State, jump: Instruction) -> bool:
    link = [register_input(state.terms, register) for register in _LINK]
    return [state.normal(word) for word in state.words(jump.operands["src0"])] == link


def _undefined(terms: Terms, register: int) -> Term:
    return terms.unknown(f"{register_name(register)}, which is not set at the entry")
