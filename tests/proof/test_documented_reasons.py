import re
from pathlib import Path

import pytest

from gfxflow.proof.explain.wording import ASSUMPTIONS, REASONS
from gfxflow.proof.prove import prove
from gfxflow.proof.sites import Assumption, ProblemCode, Reason, assumption_names
from tests.proof.programs import build

MANUAL = (Path(__file__).parents[2] / "docs" / "proofs.md").read_text()


# No program is meant to make the analyses disagree: test_confirmation.py plants errors for that.
@pytest.mark.parametrize("reason", [each for each in Reason if each is not Reason.DISAGREEMENT])
def test_example_gives_its_reason(reason):
    ending, example = re.search(rf"\| `{reason}` \|[^|\n]*\| (ends in )?`(.*)` \|", MANUAL).groups()
    code = example.replace("; ", "\n") + ("" if ending else "\ns_setpc_b64 s[0:1]")
    program, _ = build(f"kernel main\n{code}")
    assert prove(program).sites[-1].reason == reason
    assert reason in REASONS


def test_every_assumption_and_problem_is_documented():
    names = assumption_names(~Assumption(0))
    assert names == tuple(ASSUMPTIONS)
    assert [name for name in (*names, *ProblemCode) if f"| `{name}` |" not in MANUAL] == []
