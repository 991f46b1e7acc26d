"""One instruction, carried out on terms."""

from __future__ import annotations

import re

from gfxflow.isa.instruction import AccessKind, Instruction, Operand
from gfxflow.isa.modifiers import Selector
from gfxflow.machine.operations import unit_of
from gfxflow.machine.registers import EXEC_LO, MODE, SCC, VCC_LO, VGPR0, members
from gfxflow.semantics.assignments import MODE_REGISTER
from gfxflow.semantics.footprint import footprint
from gfxflow.semantics.idioms import operand_halves
from gfxflow.semantics.modes import INDEX_BITS
from gfxflow.symbolic.algebra.terms import WORD, Op, Term, Trait
from gfxflow.symbolic.evaluation import semantics
from gfxflow.symbolic.evaluation.access import LANE_ID, access
from gfxflow.symbolic.evaluation.lanes import lane_of, with_lane
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.state import State, join, split, with_half

Writes = dict[int, Term]

_LOGIC = re.compile(r"[sv]_(\w+?)(_saveexec)?_b(?:32|64)")
_SOURCES = ("src0", "src1", "src2")
_CLUSTER_FIELD = 28 | 6 << 6 | 3 << 11  # hwreg(HW_REG_IB_STS2, 6, 4), on which workgroup IDs depend
_FLAT_SCRATCH_REGISTERS = (20, 21)
_SDWA = frozenset({"sdwa", "dst_sel", "dst_unused", "src0_sel", "src1_sel"})
_PLAIN_MODIFIERS = _SDWA | {"bitop3"}
_PER_LANE_MODIFIERS = _SDWA | {"neg", "abs", "sext", "clamp", "omod", "half"}
_PER_LANE_MODIFIERS |= {"op_sel", "op_sel_hi", "neg_hi", "neg_lo"}


def execute(state: State, instruction: Instruction) -> Writes:
    """Update the state, and return what the instruction was understood to write.

    Whatever else it writes becomes unknown. ``Undecided`` is raised, before any register
    changes, if it acts on more than registers, the stack and global memory.
    """
    accesses = (*instruction.reads, *instruction.writes)
    if state.mode.unknown or state.mode.value & INDEX_BITS:
        raise Undecided("runs under GPR indexing or an unknown VGPR bank")
    if any(each.kind is AccessKind.INDEXED for each in accesses):
        raise Undecided("indexes registers")
    writes: Writes = {}
    for part in instruction.parts or (instruction,):
        writes |= _writes(state, part)
    forget(state, instruction)
    state.registers |= writes
    return writes


def forget(state: State, instruction: Instruction) -> None:
    """Make unknown all that an instruction may write."""
    for register in members(footprint(instruction, state.setting).writes):
        unknown = state.terms.unknown(f"the result of {instruction.mnemonic}")
        state.registers[register] = unknown.low(1) if register == SCC else unknown


def _writes(state: State, instruction: Instruction) -> Writes:
    op = instruction.op
    if semantics.IDLE.fullmatch(op):
        return {}
    if (accessed := access(state, instruction)) is not None:
        return accessed
    if op.startswith(("s_setreg", "s_denorm_mode", "s_round_mode")):
        _set_hardware_register(state, instruction)
        return {}
    if op == "s_sendmsg" and "DEALLOC_VGPRS" in instruction.text:
        return {}
    category = unit_of(op)
    if category == "lds":
        raise Undecided("uses LDS")
    if "atomic" in op:
        raise Undecided("uses atomics")
    only_reads = (
        "_load_" in op
        and instruction.writes
        and "lds" not in (*instruction.modifiers, *op.split("_"))
    )
    if not only_reads and (category not in ("salu", "valu", "matrix") or not instruction.writes):
        raise Undecided(f"uses {instruction.mnemonic}")
    if any(each.register == MODE for each in instruction.writes):
        raise Undecided(f"uses {instruction.mnemonic}")
    if op in semantics.ON_HALVES and _names_only_halves(instruction):
        return _on_halves(state, instruction)
    if op == "v_pk_mov_b32" and instruction.modifiers.keys() <= {"op_sel"}:
        return _packed_move(state, instruction)
    if not instruction.modifiers and (writes := _moved(state, instruction)) is not None:
        return writes
    for rule in (_bitwise, _arithmetic) if _is_plain(instruction) else ():
        if (writes := rule(state, instruction)) is not None:
            return writes
    return _uninterpreted(state, instruction)


def _set_hardware_register(state: State, instruction: Instruction) -> None:
    values = tuple(operand.value for operand in instruction.operands.values())
    if instruction.op.startswith("s_setreg"):
        register = (instruction.operands["imm"].value or 0) & 0x3F
        if register in _FLAT_SCRATCH_REGISTERS and state.arguments is not None:
            return
        if register != MODE_REGISTER:
            raise Undecided("writes a hardware register")
    if None in values:
        raise Undecided("writes MODE from a register")
    state.float_mode += ((instruction.op, values),)


def _is_plain(instruction: Instruction) -> bool:
    """Return whether the modifiers do no more than pick a byte or a half of each source."""
    modifiers = instruction.modifiers
    return (
        _PLAIN_MODIFIERS.issuperset(modifiers)
        and modifiers.get("dst_sel", 6) == 6
        and all(o.half is None for o in instruction.operands.values())
    )


def _sources(state: State, instruction: Instruction) -> list[list[Term]]:
    sources = []
    for role in filter(instruction.operands.__contains__, _SOURCES):
        words = state.words(instruction.operands[role])
        if len(bits := Selector(instruction.modifiers.get(f"{role}_sel", 6)).bits) < 32:
            words = [(words[0] >> bits.start).low(len(bits))]
        sources.append(words)
    return sources


def _moved(state: State, instruction: Instruction) -> Writes | None:
    op, operands = instruction.op, instruction.operands
    if op in semantics.COPIES:
        return state.assign(operands["dst"], state.words(operands["src0"]))
    if op == "s_movk_i32":
        return state.assign(operands["dst"], [_short_immediate(state, instruction)])
    if op in ("s_cselect_b32", "s_cselect_b64", "v_cndmask_b32"):
        first, second = state.words(operands["src0"]), state.words(operands["src1"])
        if op == "v_cndmask_b32":
            mask = operands.get("src2") or Operand(VCC_LO, 1)  # dual issue does not name it
            condition = state.masks.bit(state.words(mask)).negated()
        else:
            condition = state.get(SCC)
        condition = state.masks.decided(condition)
        chosen = [condition.select(*pair) for pair in zip(first, second, strict=True)]
        return state.assign(operands["dst"], chosen)
    if op in ("v_readlane_b32", "v_writelane_b32"):
        lane = state.value(operands["src1"]).constant
        vector = state.numbers(operands["src0" if op == "v_readlane_b32" else "dst"])
        if lane is None or not vector:
            return {}
        old, lane = state.get(vector[0]), lane % state.wave_size
        if op == "v_readlane_b32":
            return state.assign(operands["dst"], [lane_of(old, lane)])
        return {vector[0]: with_lane(old, lane, state.value(operands["src0"]))}
    if op == "s_getreg_b32" and state.is_gfx125 and operands["imm"].value == _CLUSTER_FIELD:
        state.assumptions.append("the kernel is launched without clusters")
        return state.assign(operands["dst"], [state.terms.of(0)])
    if op == "v_readfirstlane_b32":
        value = state.value(operands["src0"])
        is_uniform = not value.traits & (Trait.VARYING | Trait.OPAQUE) and state.runs_entry_lanes()
        return state.assign(operands["dst"], [value]) if is_uniform else {}
    if op == "v_mbcnt_lo_u32_b32" and state.wave_size == 32:
        lanes, start = map(join, _sources(state, instruction))
        if lanes.constant == WORD:
            lane_id = state.terms.input(LANE_ID, 31, Trait.VARYING | Trait.PRIVATE)
            return state.assign(operands["dst"], [(lane_id + start).low()])
    return None


def _names_only_halves(instruction: Instruction) -> bool:
    modifiers = instruction.modifiers
    return modifiers.keys() <= ({"bitop3", "op_sel"} if operand_halves(instruction) else {"bitop3"})


def _on_halves(state: State, instruction: Instruction) -> Writes:
    halves, destination = operand_halves(instruction), instruction.operands["dst"]
    sources = [
        words[0] >> 16 * (halves.get(role) == "h")
        for role, words in zip(_SOURCES, _sources(state, instruction), strict=False)
    ]
    rows = semantics.ON_HALVES[instruction.op]
    table = rows or semantics.bitop3_rows(int(instruction.modifiers.get("bitop3", 0)))
    # Whether the upper half survives an operation that does not name a half depends on the target.
    old = state.value(destination) if "dst" in halves else state.terms.unknown("an upper half")
    word = with_half(old, state.terms.table(table, sources), high=halves.get("dst") == "h")
    return state.assign(destination, [word])


def _packed_move(state: State, instruction: Instruction) -> Writes:
    halves = [instruction.modifiers.get("op_sel", 0) >> n & 1 for n in (0, 1)]
    words = []
    for role, half in zip(("src0", "src1"), halves, strict=False):
        operand = instruction.operands[role]
        if operand.register is None and operand.value != 0:
            return {}
        words.append(state.words(operand)[half * (operand.register is not None)])
    return state.assign(instruction.operands["dst"], words)


def _short_immediate(state: State, instruction: Instruction) -> Term:
    return state.value(instruction.operands["imm"]).signed(16).low()


def bitwise_rows(instruction: Instruction) -> tuple[int, ...] | None:
    """Return the truth table of a bitwise instruction on whole words, by its sources."""
    if not _is_plain(instruction):
        return None
    if instruction.op in ("v_bitop3_b32", "v_bitop2_b32"):
        rows = semantics.bitop3_rows(int(instruction.modifiers.get("bitop3", 0)))
        # The dual-issue form has two sources, and reads the third as 0.
        return rows if "src2" in instruction.operands else rows[::2]
    match = _LOGIC.fullmatch(instruction.op)
    return semantics.LOGIC.get(match[1]) if match else None


def _bitwise(state: State, instruction: Instruction) -> Writes | None:
    if (rows := bitwise_rows(instruction)) is None:
        return None
    destination = instruction.operands["dst"]
    sources = _sources(state, instruction)
    saves_exec = "_saveexec_" in instruction.op
    if saves_exec:
        sources.append([state.get(EXEC_LO + half) for half in range(destination.count)])
    words = [state.terms.table(rows, column) for column in zip(*sources, strict=True)]
    if saves_exec:
        words = [state.masks.decided(word) for word in words]
        return state.assign(destination, sources[-1]) | dict(enumerate(words, EXEC_LO))
    writes = state.assign(destination, words)
    if instruction.op.startswith("s_"):
        writes[SCC] = _is_nonzero(words)
    return writes


def _is_nonzero(words: list[Term]) -> Term:
    return words[0].terms.sum(0, [(1, word) for word in words]).is_zero().negated()


def _arithmetic(state: State, instruction: Instruction) -> Writes | None:
    op, operands = instruction.op, instruction.operands
    values = list(map(join, _sources(state, instruction)))
    if match := semantics.COMPARISON.fullmatch(op):
        holds = semantics.compare(match[1], match[2], int(match[3]), *values)
        return _condition(state, operands.get("dst"), holds, scalar=op.startswith("s_"))
    if op in semantics.WITH_CARRY:
        return _with_carry(state, instruction, values)
    if op in ("s_addk_i32", "s_mulk_i32"):
        old, immediate = state.value(operands["dst"]), _short_immediate(state, instruction)
        result = old + immediate if op == "s_addk_i32" else old * immediate
        return state.assign(operands["dst"], [result.low()])
    function = semantics.PLAIN.get(op) or semantics.NONZERO_TO_SCC.get(op)
    if function is None:
        return None
    words = split(function(*values), operands["dst"].count)
    writes = state.assign(operands["dst"], words)
    if op in semantics.NONZERO_TO_SCC:
        writes[SCC] = _is_nonzero(words)
    return writes


def _with_carry(state: State, instruction: Instruction, values: list[Term]) -> Writes:
    operands, scalar = instruction.operands, instruction.op.startswith("s_")
    left, right, carries_in = semantics.WITH_CARRY[instruction.op]
    sign = left * right
    total = values[0] * left + values[1] * right
    if carries_in:
        total += (
            state.get(SCC) if scalar else state.masks.bit(state.words(operands["src2"]))
        ) * sign
    carry = _condition(state, operands.get("sdst"), (total >> 32) * sign, scalar=scalar)
    return state.assign(operands["dst"], [total.low()]) | carry


def _condition(state: State, mask: Operand | None, holds: Term, *, scalar: bool) -> Writes:
    if scalar:
        return {SCC: holds}
    if mask is None:
        return {}
    bit = state.active.select(holds, 0)
    return state.assign(mask, state.masks.ballot(bit, min(mask.count, state.wave_size // 32)))


def _uninterpreted(state: State, instruction: Instruction) -> Writes:
    """Describe a result as some function of everything that the instruction reads."""
    destination = instruction.operands.get("dst")
    if (
        destination is None
        or not semantics.PURE.fullmatch(instruction.op)
        or not _PER_LANE_MODIFIERS.issuperset(instruction.modifiers)
    ):
        return {}
    inputs = [
        operand for role, operand in sorted(instruction.operands.items()) if "dst" not in role
    ]
    # What is read besides the sources can only be the destination: an accumulator, or a kept half.
    others: list[tuple[int | None, int]] = [
        (read.register, read.count) for read in instruction.reads
    ]
    for source in ((operand.register, operand.count) for operand in inputs):
        if source in others:
            others.remove(source)
    besides = {register for register, _ in others} - {MODE, EXEC_LO, EXEC_LO + 1}
    if not besides <= {destination.register}:
        return {}
    keeps = any(write.kind is not AccessKind.FULL for write in instruction.writes)
    if besides or keeps:
        inputs.append(destination)
    args = tuple(word for operand in inputs for word in state.words(operand))
    # Packed and 16-bit operations may spread a constant otherwise than a register's bits.
    narrow = "16" in instruction.op or "_pk_" in instruction.op
    constants = tuple(narrow and operand.register is None for operand in inputs)
    op = semantics.SAME_OPERATION.get(instruction.op, instruction.op)
    name = (
        op,
        tuple(sorted(instruction.modifiers.items())),
        state.float_mode,
        constants,
        tuple(operand_halves(instruction).items()),
    )
    if instruction.op.startswith("v_cmp_"):
        holds = state.terms.make(Op.APPLY, args, (*name, 0), (0, 1))
        return _condition(state, destination, holds, scalar=False)
    if instruction.op.startswith("v_") and (destination.register or 0) < VGPR0:
        return {}
    words = [
        state.terms.make(Op.APPLY, args, (*name, n), (0, WORD)) for n in range(destination.count)
    ]
    return state.assign(destination, words)
