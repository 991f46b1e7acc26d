"""Gives a learned shape its meaning for one operation: roles, reads, writes and control flow."""

from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.tables.pieces import OperandKind, Spec
from gfxflow.machine.registers import EXEC_LO, M0, MODE, VCC_LO, range_name
from tools.isagen import corrections as fix
from tools.isagen.corrections import matches
from tools.isagen.encodings import WAVE_SIZES, BitField
from tools.isagen.images import SILENT
from tools.isagen.operands import INVALID, OperandLearner
from tools.isagen.shapes import Shape, Slot
from tools.isagen.subject import Subject
from tools.isagen.tokens import SECOND_MNEMONIC, is_modifier, is_operand, parse_register

# (mask, match) in the word of the extension, under which the whole destination is written.
_SDWA_DOES_NOT_PRESERVE = (1 << 12, 0)
_DPP_WRITES_EVERY_LANE = (0xFF08 << 16, 0xFF08 << 16)


def describe(
    subject: Subject, shape: Shape, ops: list[str], generation: str, operands: OperandLearner
) -> tuple[Spec, list[Spec]]:
    """Return a shape's record and its pieces. ``ops`` has two items for a VOPD."""
    keys = [slot.key for slot in shape.slots]
    split = keys.index(SECOND_MNEMONIC) if len(ops) == 2 else len(keys)
    record: Spec = {
        "format": subject.format.name,
        "size": subject.size,
        "mask": f"{shape.mask:x}",
    }
    if control := fix.lookup(fix.CONTROL, ops[0]):
        record["control"] = control.name
    if shape.fallback or "fake16" in subject.opcode.name:
        record["fallback"] = True
    if "_sdwa" in subject.opcode.name:
        record["modifiers"] = ["sdwa"]
    pieces = []
    for part, slots in enumerate([shape.slots[:split], shape.slots[split + 1 :]][: len(ops)]):
        half = _Half(subject, ops[part], generation, operands)
        pieces += [spec | {"part": 1} if part else spec for spec in half.pieces(slots)]
        for name, rows in zip(("reads", "writes"), half.implicit(shape, len(ops)), strict=True):
            if rows:
                record[name + "_y" * part] = rows
    if shape.encloses_vcc:
        _enclose_vcc(pieces, operands)
    return record, pieces


def _enclose_vcc(pieces: list[Spec], operands: OperandLearner) -> None:
    """Move the text of the implicit vcc inside the modifiers of the source before it."""
    *_, source, vcc = (spec for spec in pieces if "tables" in spec)
    entry = operands.runtime_tables[vcc["tables"][0]].entry(0)
    source["enclosed"] = vcc.pop("lead") + entry.text
    vcc["tables"] = [operands.uniform(BitField("", 0, 0), entry._replace(text=""))]


class _Half:
    """An instruction, or one half of a VOPD."""

    def __init__(self, subject: Subject, op: str, generation: str, operands: OperandLearner):
        self._subject, self._op, self._generation, self._operands = (
            subject,
            op,
            generation,
            operands,
        )
        self._results = self._sources = 0

    def pieces(self, slots: list[Slot]) -> list[Spec]:
        pieces: list[Spec] = []
        lead = ""
        for slot in slots:
            spec = dict(slot.spec)
            constant = spec["texts"][0] if "texts" in spec and "select" not in spec else None
            if slot.key == SILENT:
                pass
            elif is_operand(slot.key) and constant and parse_register(constant):
                spec = self._fixed_register(constant)
            elif constant is not None and not is_modifier(slot.key):
                lead += constant
                continue
            elif "tables" in spec:
                spec |= self._operand(slot)
            elif slot.role:
                spec["roles"] = [slot.role]
            elif is_modifier(slot.key):
                spec["name"] = "swizzle" if "swizzle" in spec.get("style", "") else slot.key
            pieces.append({"lead": lead, **spec} if lead else spec)
            lead = ""
        if lead:
            pieces.append({"texts": [lead]})
        if matches(fix.ACCUMULATES, self._op):
            destination = next(spec for spec in pieces if "dst" in spec.get("roles", ()))
            destination["roles"] = ["dst", f"src{self._sources}"]
            destination["read"] = int(AccessKind.FULL)
        return pieces

    def _role(self, written: bool) -> str:
        if written and not self._sources and self._results < 2:
            self._results += 1
            return ("dst", "sdst")[self._results - 1]
        self._sources += 1
        return f"src{self._sources - 1}"

    def _fixed_register(self, name: str) -> Spec:
        """The vcc that an _e32 form prints: its access is among the implicit ones."""
        first, count = parse_register(name)
        text = name.replace(range_name(first, count), "{}")
        entry = INVALID._replace(meaning=OperandKind.REGISTER, text=text, number=first, width=count)
        table = self._operands.uniform(BitField("", 0, 0), entry)
        return {"field": [0, 0], "tables": [table], "roles": [self._role(True)]}

    def _operand(self, slot: Slot) -> Spec:
        op, written, read = self._op, slot.written, slot.read
        facts: Spec = {}
        if slot.role == "alu":
            first = not self._results and not self._sources
            if first and matches(fix.UNDECLARED_RESULT, op) and not written:
                written, read = True, not matches(fix.INDEXED_DESTINATION, op)
            swapped = "swap" in op and op != "s_swappc_b64" and not first
            roles = [self._role(written and not swapped)]
        elif slot.role == "attribute":
            roles = []
        elif written and slot.role == "data":
            roles = ["dst", "data"] if read and "atomic" in op else ["dst"]
        else:
            roles = [slot.role]
        if roles:
            facts["roles"] = roles
        indexed = matches(fix.INDEXED_DESTINATION if "dst" in roles else fix.INDEXED_SOURCE, op)
        if read:
            facts["read"] = int(AccessKind.INDEXED if indexed else AccessKind.FULL)
        if written:
            facts |= {"write": int(AccessKind.INDEXED)} if indexed else self._write(slot)
        if "literal" in slot.spec and matches(fix.SIGNED_64, op):
            facts["signed"] = True
        return facts

    def _write(self, slot: Slot) -> Spec:
        subject, op = self._subject, self._op
        runs = self._operands.tables.items[slot.spec["tables"][0]]["runs"]
        vector = any(run[1] == OperandKind.REGISTER and run[3] >= 256 for run in runs)
        half = any("{}.l" in str(run[2]) or "{}.h" in str(run[2]) for run in runs)
        if self._generation != "gfx8" and vector:
            half |= matches(
                fix.HALF_RESULT_GFX9 if self._generation == "gfx9" else fix.HALF_RESULT, op
            )
        name, word = subject.opcode.name, subject.size // 4 - 1
        if half or matches(fix.PARTIAL_RESULT, op):
            return {"write": int(AccessKind.PARTIAL)}
        if matches(fix.CONDITIONAL_RESULT, op):
            return {"write": int(AccessKind.CONDITIONAL)}
        if vector and "_sdwa" in name:
            return {"write": int(AccessKind.PARTIAL), "full_when": [word, *_SDWA_DOES_NOT_PRESERVE]}
        if vector and "_dpp" in name and "_dpp8" not in name:
            return {
                "write": int(AccessKind.CONDITIONAL),
                "full_when": [word, *_DPP_WRITES_EVERY_LANE],
            }
        return {"write": int(AccessKind.FULL)}

    def implicit(self, shape: Shape, halves: int) -> tuple[list[list[int]], list[list[int]]]:
        opcode, op = self._subject.opcode, self._op
        wave_size, lists = self._subject.probe.wave_size, []
        for written, names, extra in (
            (False, opcode.implicit_reads, fix.EXTRA_READS),
            (True, fix.implicit_writes(opcode), fix.EXTRA_WRITES),
        ):
            hidden = [name for name, is_written in shape.hidden if is_written == written]
            rows = {(first, count): kind for first, count, kind in fix.lookup(extra, op) or ()}
            for first, count in filter(None, map(parse_register, (*names, *hidden))):
                if first == VCC_LO:
                    if halves == 2 and op != "v_cndmask_b32":
                        continue
                    count = wave_size // 32
                elif first == EXEC_LO:
                    count = fix.exec_words(op, wave_size, WAVE_SIZES[self._generation])
                partial = first == MODE or (first == M0 and matches(fix.PARTIAL_M0, op))
                rows.setdefault((first, count), AccessKind(int(written and partial)))
            lists.append([[*where, int(kind)] for where, kind in sorted(rows.items())])
        return lists[0], lists[1]
