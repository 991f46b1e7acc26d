"""Matching the objects of two builds, and reporting what became of them."""

import json
from itertools import count, product

import pytest
from markdown_it import MarkdownIt

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.corpus.naming import without_version
from gfxflow.corpus.schema import OUTCOMES
from tests.binary.builders import bundle, kernel_text, zipped
from tests.corpus.builds import built, tree, variant


@pytest.fixture
def scan(tmp_path, in_process):
    """Scan some files in a folder of their own, or only those that are named."""
    numbers = count()

    def scan(files, *given):
        folder = tree(tmp_path / f"build{next(numbers)}", files)
        return gfxflow.scan([folder / name for name in given] or folder, jobs=1)

    return scan


def changes(before, after):
    table = gfxflow.compare(before, after).changes
    return list(zip(table.change, table.name, strict=True))


def library(*units):
    """A bundle for each (outcome, kernel)."""
    return b"".join(bundle({"gfx900": built(*unit)}) for unit in units)


def test_every_transition_is_counted_and_judged(scan):
    pairs = list(product(OUTCOMES, repeat=2))
    before = scan({f"{old}-{new}.co": built(old) for old, new in pairs})
    after = scan({f"{old}-{new}.co": built(new) for old, new in pairs})
    found = gfxflow.compare(before, after)
    assert found.transitions.to_numpy().tolist() == [[1] * 5] * 5
    worse = {(old, new) for old, new in pairs if OUTCOMES.index(new) > OUTCOMES.index(old)}
    assert set(found.regressions.name) == {f"{old}-{new}.co" for old, new in worse}
    assert set(found.improvements.name) == {f"{new}-{old}.co" for old, new in worse}
    assert found.added.empty and found.removed.empty
    row = found.changes.set_index("name").loc["proven-unresolved.co"]
    assert (row.before, row.after, row.reason) == ("proven", "unresolved", "unset-register")
    assert gfxflow.load(row.source_before).proof().verdict == "proven"
    assert gfxflow.load(row.source).proof().verdict == "unresolved"


def test_the_rows_of_the_matrix_are_the_outcomes_before(scan):
    found = gfxflow.compare(scan({"a": built("proven")}), scan({"a": built("assumed")}))
    assert found.transitions.loc["proven", "assumed"] == found.transitions.to_numpy().sum() == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x-1.0-cp312-cp312-linux_x86_64.whl", "x-1.1.dev2+g12ab-cp313-abi3-linux_x86_64.whl"),
        ("jax_rocm7_plugin-0.9-py3-none-any.whl", "jax_rocm10_plugin-0.12-py3-none-any.whl"),
        ("librocrand1_5.3.3-4_amd64.deb", "librocrand1_6.1.2-1_amd64.deb"),
        ("rocm-6.4.1/lib/libx.so.4.2.60401", "rocm-7.0.0/lib/libx.so.5"),
        ("libs/libx-1a2b3c4d.so.1", "libs/libx-99ffee01.so.1"),
        ("_x.cpython-312-x86_64-linux-gnu.so", "_x.cpython-313-x86_64-linux-gnu.so"),
        ("A" * 52 + "/k.hsaco", "B2" * 26 + "/k.hsaco"),
    ],
)
def test_names_may_differ_by_version(old, new, scan):
    before = scan({old: zipped({"k.co": built("proven")})})
    after = scan({new: zipped({"k.co": built("unresolved")})})
    assert changes(before, after) == [("regression", f"{new}::k.co")]


@pytest.mark.parametrize(
    "name", ["gemm_128x64.co", "gfx942", "fmha_12345678.co", "k_2.co", "bf16_a16_v3.co", "7"]
)
def test_other_numbers_are_part_of_a_name(name):
    assert without_version(name) == name


def test_different_files_are_not_matched_for_ending_alike(scan):
    before = scan({"gfx942/k.co": built("proven"), "a.so": library(("proven", "a"))})
    after = scan({"gfx950/k.co": built("unresolved"), "b.so": library(("unresolved", "b"))})
    kinds = [kind for kind, _ in changes(before, after)]
    assert kinds == ["added", "added", "removed", "removed"]


def test_files_of_one_name_are_told_apart_by_their_folders(scan):
    given = ("x/k.co", "y/k.co")
    before = scan({"x/k.co": built("proven"), "y/k.co": built("assumed")}, *given)
    after = scan({"x/k.co": built("assumed"), "y/k.co": built("proven")}, *given)
    assert changes(before, after) == [("regression", "k.co"), ("improvement", "k.co")]


def test_two_lone_files_match_whatever_they_are_called(scan):
    for pack in (built, lambda outcome: library((outcome,))):
        before, after = scan({"a": pack("proven")}, "a"), scan({"b": pack("assumed")}, "b")
        assert [kind for kind, _ in changes(before, after)] == ["regression"]


def test_a_lone_file_is_not_matched_with_another_of_a_folder(scan):
    before, after = scan({"a": library(("proven",))}, "a"), scan({"b": library(("assumed",))})
    assert changes(before, after) == [("added", "b::gfx900"), ("removed", "a::gfx900")]


def test_a_wheel_matches_its_unpacked_folder(scan):
    before = scan({"p-1-py3-none-any.whl": zipped({"p/k.co": built("proven")})})
    assert changes(before, scan({"p/k.co": built("assumed")})) == [("regression", "p/k.co")]


def test_a_renamed_file_is_no_change(scan):
    assert changes(scan({"a.co": built("assumed")}), scan({"b.co": built("assumed")})) == []


def test_bundles_are_followed_by_their_kernels_when_their_numbers_shift(scan):
    before = scan({"l.so": library(("proven", "a"), ("unresolved", "b"), ("proven", "c"))})
    after = scan({"l.so": library(("assumed", "new"), ("assumed", "a"), ("unresolved", "b"))})
    assert changes(before, after) == [
        ("regression", "l.so::1::gfx900"),
        ("added", "l.so::0::gfx900"),
        ("removed", "l.so::2::gfx900"),
    ]


def test_a_bundle_whose_kernels_were_renamed_is_matched_by_number(scan):
    before = scan({"l.so": library(("proven", "a"), ("proven", "b"))})
    after = scan({"l.so": library(("proven", "a"), ("assumed", "c"))})
    assert changes(before, after) == [("regression", "l.so::1::gfx900")]


@pytest.mark.parametrize("alone", [True, False])
def test_a_package_that_no_longer_opens_regresses_all_its_objects(alone, scan):
    whole = zipped({"a.co": built("proven"), "b.so": library(("proven", "a"), ("assumed", "b"))})
    old, new = "p-1-py3-none-any.whl", "p-2-py3-none-any.whl"
    before = scan({old: whole}, *[old] * alone)
    after = scan({new: whole[:-40]}, *[new] * alone)
    names = [f"{old}::a.co", f"{old}::b.so::0::gfx900", f"{old}::b.so::1::gfx900"]
    assert changes(before, after) == [("regression", name) for name in names]
    assert changes(after, before) == [("improvement", name) for name in names]


def test_a_bundle_that_no_longer_opens_is_a_regression(scan):
    first, second = library(("proven", "a")), library(("proven", "b"))
    found = changes(scan({"l.so": first + second}), scan({"l.so": first + second[:40]}))
    assert found == [("regression", "l.so::1::gfx900")]


def test_the_hash_follows_the_transitions_alone(scan):
    def digest(number, outcome):
        before = scan({"k.co": variant(built("proven"), number)})
        return gfxflow.compare(before, scan({"k.co": built(outcome)})).sha256

    assert digest(1, "assumed") == digest(2, "assumed") != digest(1, "unresolved")


def test_markdown_shows_hostile_names_as_text(scan):
    names = ["a|b", "`x``", "<img src=x>", "@team #1 [a](b) *c*", "two\nlines", "c\\|d"]
    before, after = (scan(dict.fromkeys(names, built(o))) for o in ("proven", "assumed"))
    found = gfxflow.compare(before, after)
    html = MarkdownIt().enable("table").render(found.markdown())
    for shown in ("a|b", "`x``", "&lt;img src=x&gt;", "@team #1 [a](b) *c*", "two\\nlines"):
        assert f"<td><code>{shown}</code></td>\n<td>proven</td>\n<td>assumed</td>" in html
    assert html.count("<td>proven</td>\n<td>assumed</td>") == len(names)
    assert found.sha256 in html
    assert "<img" not in html + found._repr_html_()


def test_a_report_fits_in_a_comment_of_a_pull_request(scan):
    def files(side, outcomes):
        names = [f"{kind}{n}{'x' * 200}" for kind in ("worse", "better", side) for n in range(60)]
        data = [built(outcome, "k" * 300) for outcome in outcomes for _ in range(60)]
        return dict(zip(names, data, strict=True))

    before = scan(files("old", ("proven", "unresolved", "assumed")))
    after = scan(files("new", ("unresolved", "assumed", "error")))
    report = gfxflow.compare(before, after).markdown()
    assert report.count("And 10 more.") == 4 and len(report) < 65_536


def test_the_command_reports_and_gates(scan, run, tmp_path):
    old, new, more = tmp_path / "old", tmp_path / "new", tmp_path / "more"
    scan({"k.co": built("proven")}).save(old)
    scan({"k.co": built("unresolved")}).save(new)
    scan({"k.co": built("proven"), "m.co": built("error")}).save(more)
    status, out, _ = run("compare", old, new)
    assert status == 0
    assert "regression proven unresolved unset-register k.co" in " ".join(out.split())
    gates = [
        run("compare", before, after, "--fail-on", gate).status
        for gate in ("regression", "change")
        for before, after in ((old, new), (new, old), (old, more), (old, old))
    ]
    assert gates == [1, 0, 0, 0, 1, 1, 1, 0]
    assert [r["change"] for r in json.loads(run("compare", old, more, "--json").out)] == ["added"]
    run("compare", old, new, "-o", tmp_path / "report.md")
    report = gfxflow.compare(old, new).markdown()
    assert (
        (tmp_path / "report.md").read_text() == run("compare", old, new, "--markdown").out == report
    )
    assert run("compare", old, tmp_path / "none").status == 2
    assert run("compare", old, new, "--json", "--markdown").status == 2


@pytest.mark.parametrize("packed", [True, False])
def test_renamed_folders_are_matched(packed, scan):
    def build(version, first, second):
        files = {f"p_{version}/x_{version}/a.co": first, f"p_{version}/lib.so": second}
        return scan({"p-1-py3-none-any.whl": zipped(files)} if packed else files)

    before = build("rocm7", built("proven"), library(("proven", "a"), ("proven", "b")))
    after = build("rocm10", built("assumed"), library(("proven", "a"), ("proven", "b"))[:40])
    assert [kind for kind, _ in changes(before, after)] == ["regression"] * 3


def test_kernels_that_got_worse_are_reported_and_gated(scan, run, tmp_path):
    def build(name, version, vgprs, scratch):
        directives = f".amdhsa_private_segment_fixed_size {scratch}"
        text = kernel_text(f"_ZN3lib2v{version}1kEv", vgprs=vgprs) + kernel_text("same")
        data = assemble(text + kernel_text("spills", directives=directives), "gfx900")
        scan({"k.co": data}).save(tmp_path / name)
        return tmp_path / name

    old, new = build("old", 1, 8, 32), build("new", 2, 128, 0)
    found = gfxflow.compare(old, new)
    assert found.changes.empty
    assert list(zip(found.kernels.demangled, found.kernels.changes, strict=True)) == [
        ("lib::v2::k()", "occupancy 10 → 2"),
        ("spills", "scratch 32 → 0"),
    ]
    for report in (found.markdown(), run("compare", old, new).out):
        assert "1 kernel worse and 1 better" in report and "occupancy 10 → 2 on gfx900" in report
    rows = json.loads(run("compare", old, new, "--kernels", "--json").out)
    assert [row["worse"] for row in rows] == [["occupancy"], []]
    gates = ("regression", "change", "occupancy", "scratch")
    assert [run("compare", old, new, "--fail-on", gate).status for gate in gates] == [0, 0, 1, 0]


def test_no_gate_passes_on_what_was_not_compared(scan, run, tmp_path):
    files = {"k.co": built("proven"), "notes.txt": b"no code"}
    scan(files).save(tmp_path / "whole")
    scan(files, *files).save(tmp_path / "part")
    scan({}).save(tmp_path / "empty")
    scan({"other.co": built("proven", "other")}).save(tmp_path / "other")
    for before, after, named in [
        ("whole", "part", "notes.txt: no AMD GPU code"),
        ("empty", "empty", "build2: no AMD GPU code"),
        ("whole", "other", "nothing matched"),
    ]:
        scans = tmp_path / before, tmp_path / after
        gated, plain = run("compare", *scans, "--fail-on", "regression"), run("compare", *scans)
        assert (gated.status, plain.status) == (1, 0)
        assert named in gated.err and named in plain.err
        assert named in gfxflow.compare(*scans).markdown()
    assert plain.out.startswith("NOTHING MATCHED")
