import tomllib
from pathlib import Path

import pytest

from gfxflow.proof.explain.evidence import explain
from gfxflow.proof.prove import prove
from gfxflow.proof.relocation import can_relocate
from tests.proof.programs import TEXT_ADDRESS, build

GENERATIONS = ["gfx942", "gfx1030", "gfx1201", "gfx1250"]
CASES = [
    pytest.param(case, target, id=f"{name}-{target}")
    for path in sorted(Path(__file__).parent.glob("*.toml"))
    for name, case in tomllib.loads(path.read_text()).items()
    for target in case.get("targets", GENERATIONS)
]


def check_site(site, expected, labels):
    verdicts, _, places = expected.partition(":")
    assert site.verdict in verdicts.split("|"), site
    assert (site.reason is not None) == (site.verdict == "unresolved")
    if site.verdict in ("proven", "assumed"):
        places = places.split()
        assert set(site.targets) == {labels[place] for place in places if place[0] != "@"}
        assert ("@outside" in places) == bool(set(site.external) - {"caller"})
        assert "@caller?" in places or ("@caller" in places) == ("caller" in site.external)


@pytest.mark.parametrize(("case", "target"), CASES)
def test_case(case, target):
    program, labels = build(case["code"], target, case.get("data", ""))
    result = prove(program)
    sites = {site.address: site for site in result.sites}

    for label, expected in case.get("sites", {}).items():
        check_site(sites[labels[label]], expected, labels)
    for label, details in case.get("details", {}).items():
        site = sites[labels[label]]
        assert site.kind == details.get("kind", site.kind)
        assert site.reason == details.get("reason", site.reason)
        assert "assumes" not in details or details["assumes"] in site.assumptions
        assert "blocker" not in details or site.blocker == labels[details["blocker"]]
    assert result.verdict in case["verdict"].split("|")
    assert [problem.code for problem in result.problems] == case.get(
        "problems", [problem.code for problem in result.problems]
    )

    protected = set(result.protected.tolist())
    assert all(TEXT_ADDRESS <= address < labels["text_end"] for address in protected)
    assert protected >= {labels[label] for label in case.get("protected", [])}
    assert protected.isdisjoint(labels[label] for label in case.get("unprotected", []))
    for key, allowed in (("movable", True), ("pinned", False)):
        for start, end in case.get(key, []):
            assert bool(can_relocate(program, result, labels[start], labels[end])) == allowed

    for site in result.sites:
        assert site.verdict in explain(program, result, site.address).sentences[0]
