"""A little of each long sweep of `make conformance`."""

import pytest

from gfxflow.emulate.execution import steps
from tests.emulate.pseudocode.sweep import READERS, fuzz
from tests.emulate.random_c import builds


@pytest.mark.parametrize("seeds", [range(4), range(19, 23), range(36, 42), range(55, 60)], ids=str)
def test_random_c_gives_what_the_hosts_build_gives(seeds):
    outcome = builds.check(seeds)
    assert outcome.mismatches == {}
    assert outcome.tally["programs run"] == len(seeds)


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "lanes"), READERS)
def test_opcodes_do_what_amds_pseudocode_says(target, lanes):
    opcodes, _, differences = fuzz(target, lanes, 1, share=(READERS.index((target, lanes)), 10))
    assert differences == {}
    assert len(opcodes["fuzzed"]) > 100


def test_the_pseudocode_catches_a_wrong_rule(monkeypatch):
    right = steps.meaning_of

    def without_carry(*given):
        return (meaning := right(*given))._replace(assignments=meaning.assignments[:1])

    monkeypatch.setattr(steps, "meaning_of", without_carry)
    assert "s_add_u32" in fuzz("gfx950", 64, 3, only="s_add_u32").differences
