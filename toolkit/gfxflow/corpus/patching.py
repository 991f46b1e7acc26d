"""What a scan records of patching an object. The result itself is not kept."""

from collections.abc import Sequence
from typing import Any

from gfxflow.checks.code.checker import CodeChecker
from gfxflow.corpus.schema import PatchOutcome
from gfxflow.errors import PatchError
from gfxflow.flow.structure.layout import Layout
from gfxflow.patch.edits import Original
from gfxflow.patch.record import patchings_of
from gfxflow.patch.rules import PatchRule
from gfxflow.patch.sites import apply_rules
from gfxflow.proof.confirmation import confirm
from gfxflow.proof.result import ProofResult


def patch_facts(
    layout: Layout, proof: ProofResult, rules: Sequence[Sequence[Any]]
) -> dict[str, Any]:
    program = layout.program

    def analysed() -> Original:
        return Original(layout, confirm(program, proof), CodeChecker(layout, proof))

    try:
        patched = apply_rules(program, analysed, [PatchRule(*rule) for rule in rules])
    except PatchError as error:
        message = str(error).removeprefix(f"{program.image.source}: ")
        return {
            "patch_outcome": PatchOutcome.REFUSED,
            "patch_reason": error.reason,
            "patch_message": message,
        }
    image = (patched.program if patched else program).image
    return {
        "patch_outcome": PatchOutcome.PATCHED if patched else PatchOutcome.UNTOUCHED,
        "patch_sites": len(patchings_of(image)[-1].rows) if patched else 0,
        "patch_sha256": image.sha256,
    }
