"""What a straight-line function leaves behind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.machine.registers import EXEC_HI, SCC, register_name
from gfxflow.semantics.assignments import Meaning
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import Setting
from gfxflow.semantics.rules.lane.control import ends_plainly
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import Term, TermOp, Terms
from gfxflow.symbolic.evaluation import entry
from gfxflow.symbolic.evaluation.machine import execute
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.operators import Evaluator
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
    """By the index of an instruction that completes a PC-relative address: the first register
    of its pair, and what the address means in any build."""

    @cached_property
    def kernel(self) -> Kernel | None:
        return self.layout.kernel_of(self.function)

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
        target = plain_meaning(closing, self.settings(last, last + 1)[0]).target
        may_return = closing.control is Control.JUMP and target and target.op is Op.READ
        if not (ends_plainly(closing) if self.kernel else may_return):
            raise Undecided(_OBSTACLES.get(closing.control, f"ends in {closing.mnemonic}"))
        if last - start > MAX_INSTRUCTIONS:
            raise Undecided(f"has more than {MAX_INSTRUCTIONS:,} instructions")
        return range(start, last + 1)

    @cached_property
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

    @cached_property
    def code(self) -> Instructions:
        """The instructions as read in ``wave_size``. Where that is unknown, masks are one word."""
        code = self.layout.code
        return code if self.wave_size_is_known or self.wave_size == 32 else code.with_wave_sizes(64)

    def settings(self, start: int, stop: int) -> list[Setting]:
        if self.layout.modes is None:
            return [Setting(self.code.traits, self.wave_size)] * (stop - start)
        settings = self.layout.settings(start, stop)
        assumed = {each: each._replace(wave_size=self.wave_size) for each in set(settings)}
        return [assumed[each] for each in settings]


def initial_state(
    subject: Subject, terms: Terms, normal: Normalizer, work_items: Sequence[int]
) -> State:
    """Return the state at a function's entry."""
    traits, kernel, wave_size = subject.code.traits, subject.kernel, subject.wave_size
    initial = partial(register_input if kernel is None else _undefined, terms)
    state = State(normal, traits, wave_size, initial, terms.of(1))
    if kernel is None:
        state.write(entry.function_registers(terms, traits, wave_size))
    else:
        state.arguments = entry.Arguments(terms, kernel)
        state.float_mode = (kernel.descriptor.float_mode,)
        state.write(entry.kernel_registers(terms, traits, kernel, state.arguments, work_items))
    return state


def final_state(
    subject: Subject,
    terms: Terms,
    normal: Normalizer,
    work_items: Sequence[int],
    *,
    trust_alignment: bool = False,
) -> State:
    """Run a function to its end, or raise ``Undecided``."""
    code, pointers, indices = subject.code, subject.pointers or {}, subject.straight_line()
    *settings, last_setting = subject.settings(indices.start, indices.stop)
    state = initial_state(subject, terms, normal, work_items)
    state.trusts_alignment = trust_alignment
    for index, setting in enumerate(settings, indices.start):
        instruction = code.at(index)
        execute(state, plain_meaning(instruction, setting), instruction.mnemonic)
        if index in pointers:
            register, pointee = pointers[index]
            bounds = 0, entry.last_address(code.traits)
            pointer = terms.make(TermOp.APPLY, (), ("address", pointee), bounds)
            state.write(dict(enumerate(split(pointer, 2), register)))
    closing = code.at(indices[-1])
    jump = plain_meaning(closing, last_setting)
    if subject.kernel is None and not _returns(state, jump, closing.mnemonic):
        raise Undecided("ends in a jump that is not its return")
    return state


def _returns(state: State, jump: Meaning, mnemonic: str) -> bool:
    link = [register_input(state.terms, register) for register in _LINK]
    words = [] if jump.target is None else Evaluator(state, mnemonic).words(jump.target)
    return list(map(state.normal, words)) == link


def _undefined(terms: Terms, register: int) -> Term:
    unknown = terms.unknown(f"{register_name(register)}, which is not set at the entry")
    return unknown.low(1) if register == SCC else unknown
