import pytest

import gfxflow
from gfxflow.corpus.results import Extras
from gfxflow.corpus.store import read_scan
from tests.corpus.builds import built, contents, tree, variant
from tests.corpus.test_faults import scan_until
from tests.corpus.test_store import FORMAT_1

SAMPLES = ["sample:tour", "sample:fallthrough"]


def test_a_verified_scan_is_reproducible_and_has_the_proofs_column(run, tmp_path):
    out = run("scan", *SAMPLES, "-o", tmp_path / "one", "--verify", "-j", 1).out
    corpus = gfxflow.scan(SAMPLES[::-1], tmp_path / "two", jobs=2, verify=True)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert corpus.manifest["verified"] is True
    sites = corpus.sites
    assert list(sites.confirmed) == list(sites.verdict != "unresolved")
    assert f"{len(sites) - 1} of {len(sites)} sites confirmed" in out


def test_the_column_is_null_in_other_scans_old_and_new(corpus):
    assert corpus.manifest["verified"] is False
    for sites in (corpus.sites, gfxflow.Corpus.read(FORMAT_1).sites):
        assert sites.confirmed.dtype == "boolean"
        assert len(sites) == sites.confirmed.isna().sum() > 0
    assert len(read_scan(FORMAT_1).table("sites", ["confirmed"])) == len(sites)


@pytest.mark.parametrize(("first", "second"), [(False, True), (True, False), (True, True)])
def test_a_scan_resumes_only_from_one_of_its_kind(first, second, tmp_path, in_process):
    folder = tree(tmp_path / "in", {f"{n}.co": variant(built("assumed"), n) for n in range(4)})
    scan_until(folder, tmp_path / "out", 2, extras=Extras(verify=first))
    in_process.clear()
    sites = gfxflow.scan(folder, tmp_path / "out", jobs=1, verify=second).sites
    assert len(in_process) == (2 if first == second else 4)
    assert set(sites.confirmed.notna()) == {second}
