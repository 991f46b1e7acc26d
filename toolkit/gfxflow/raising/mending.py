"""The compiler's output, held to the checks of waits and hazards."""

from __future__ import annotations

from gfxflow.binary.elf.image import Image
from gfxflow.checks.code.checker import CodeChecker, CodeFinding
from gfxflow.checks.code.spacing import HAZARD
from gfxflow.checks.code.waits import MISSING_WAIT
from gfxflow.errors import PatchError, Severity
from gfxflow.flow.program import Program
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.hazards.rules import FORWARDING_ACROSS_EXEC, PIPELINE_WAIT
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.patch.edits import Insertion, Original, Position
from gfxflow.patch.patcher import patch
from gfxflow.proof.confirmation import confirm
from gfxflow.proof.prove import prove
from gfxflow.raising.refusals import LiftReason, Unraisable


def mended(image: Image) -> Image:
    """Add the wait that LLVM 22 at times omits after a change of exec. Refuse any other error."""
    program = Program(image)
    proof = prove(program)
    layout = Layout(program, proof.transfers)
    checker = CodeChecker(layout, proof)
    if (errors := _errors(checker)) and hazard_table(layout.code.processor).has(
        FORWARDING_ACROSS_EXEC
    ):
        places = layout.code.address.searchsorted(sorted({each.address for each in errors}))
        waits = [Insertion(at, Position.BEFORE, PIPELINE_WAIT) for at in places.tolist()]
        try:
            patched = patch(Original(layout, confirm(program, proof), checker), waits)
        except PatchError:
            pass  # the error itself says more
        else:
            image, errors = patched.program.image, _errors(patched.checker)
    if errors:
        raise Unraisable(LiftReason.COMPILER, f"in the compiler's code, {errors[0].message}")
    return image


def _errors(checker: CodeChecker) -> list[CodeFinding]:
    return [
        finding
        for finding in checker.findings
        if finding.severity is Severity.ERROR and finding.code in (HAZARD, MISSING_WAIT)
    ]
