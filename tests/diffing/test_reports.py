"""What a diff says of resources and settings, in its tables, its gates and its Markdown."""

import re
from functools import cache

import pytest
from markdown_it import MarkdownIt

import gfxflow
from gfxflow.binary.assembler import assemble
from tests.binary.builders import bundle, kernel_text, note
from tests.corpus.builds import tree
from tests.flow.programs import source
from tests.programs import hostile_bytes

TARGETS = ("gfx900", "gfx906")
GATES = ("resources", "occupancy", "spills", "scratch", "lds")


@cache
def kernel(name="k", target="gfx900", vgprs=8, spills=0, scratch=0, lds=0, more="", offset=0):
    directives = f".amdhsa_private_segment_fixed_size {scratch}\n"
    directives += f".amdhsa_group_segment_fixed_size {lds}\n{more}"
    keys = {".name": name, ".symbol": f"{name}.kd", ".vgpr_spill_count": spills}
    metadata = note({"amdhsa.kernels": [keys | {".args": [{".offset": offset, ".size": 8}]}]})
    text = kernel_text(name, "s_endpgm", directives, vgprs, target=target)
    return assemble(text + metadata, target)


def html(markdown):
    return MarkdownIt().enable("table").render(markdown)


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        ({"vgprs": 12}, {"resources"}),
        ({"vgprs": 128}, {"resources", "occupancy"}),
        ({"spills": 2}, {"resources", "spills"}),
        ({"scratch": 16}, {"resources", "scratch"}),
        ({"lds": 16}, {"resources", "lds"}),
    ],
)
def test_each_resource_has_a_gate(change, failing, run, tmp_path):
    tree(tmp_path, {"old": kernel(), "new": kernel(**change)})
    old, new = tmp_path / "old", tmp_path / "new"
    assert {gate for gate in GATES if run("diff", old, new, "--fail-on", gate).status} == failing
    assert run("diff", new, old, *(f"--fail-on={gate}" for gate in GATES)).status == 0


def test_no_gate_passes_on_what_was_not_compared(run, tmp_path):
    old, new = (assemble(f"s_nop {count}\ns_endpgm", "gfx700") for count in (0, 1))
    a = tree(tmp_path / "a", {"k.co": kernel(), "old.co": old})
    b = tree(tmp_path / "b", {"k.co": kernel(), "new.co": new})
    other, empty = tree(tmp_path / "c", {"k.co": kernel("other")}), tree(tmp_path / "d", {})
    for after, status, named in [(b, 1, "new.co: it cannot"), (other, 1, "no function of")]:
        outcome = run("diff", a, after, "--fail-on", "spills")
        assert outcome.status == status and named in outcome.err
    assert run("diff", a, a, "--fail-on", "spills").status == 0
    outcome = run("diff", a, empty, "--fail-on", "spills")
    assert outcome.status == 2 and f"{empty}: no AMD GPU code" in outcome.err


def test_the_field_and_the_key_that_differ_are_named():
    diff = gfxflow.diff(kernel(), kernel(more=".amdhsa_ieee_mode 0", offset=8))
    changes = "COMPUTE_PGM_RSRC1_ENABLE_IEEE_MODE 1 → 0, .args[0].offset 0 → 8"
    assert diff.functions.settings.item() == changes
    assert "ENABLE_IEEE_MODE, .args[0].offset" in diff.functions.reason.item()
    assert changes in str(diff.function("k"))
    assert "<code>.args[0].offset 0 → 8</code>" in html(diff.markdown())


def test_metadata_outside_the_kernels_counts():
    builds = (kernel_text() + note({"amdhsa.printf": [f"1:1:4:{text}"]}) for text in ("%d", "%x"))
    diff = gfxflow.diff(*(assemble(text, "gfx900") for text in builds))
    assert diff.notes == ("Data differs: the metadata's amdhsa.printf.",)


def test_markdown_leads_with_losses_and_groups_targets(run, tmp_path):
    def build(folder, **kernels):
        files = {
            f"{name}.so": bundle({t: kernel(name, t, **change) for t in TARGETS})
            for name, change in kernels.items()
        }
        return tree(tmp_path / folder, files)

    old = build("old", gains={"scratch": 32}, grows={}, loses={})
    new = build("new", gains={}, grows={"vgprs": 12}, loses={"vgprs": 128})
    report = gfxflow.diff(old, new).markdown()
    first, _, details = html(report).partition("<details>")
    assert "2 kernels worse and 2 better" in first and "grows" not in first
    # A SIMD has 256 VGPRs for each lane, and room for 10 waves.
    worse = first.index("<td><code>loses</code></td>\n<td>occupancy 10 → 2 on gfx900, gfx906</td>")
    assert worse < first.index("<td><code>gains</code></td>\n<td>scratch 32 → 0 on gfx900, gfx906")
    assert "<code>grows.so</code>" in details
    run("diff", old, new, "-o", tmp_path / "report.md")
    assert (tmp_path / "report.md").read_text() == run("diff", old, new, "--markdown").out == report
    assert gfxflow.diff(old, new, new, old).markdown() == report
    for flags in (["--json"], ["-f", "loses"]):
        assert run("diff", old, new, "--markdown", *flags).status == 2


def test_markdown_of_many_kernels_fits_a_comment():
    def build(vgprs):
        names = (f"k{number}_{'x' * 70}" for number in range(500))
        return assemble("".join(kernel_text(name, vgprs=vgprs) for name in names), "gfx900")

    report = gfxflow.diff(build(8), build(128)).markdown()
    first = report.partition("<details>")[0]
    assert len(report) < 65_536 and first.count("\n") < 40 and "And 488 more." in first


def test_markdown_shows_hostile_names_as_text():
    changed = hostile_bytes().replace(bytes.fromhex("0103007e"), bytes.fromhex("0203007e"))
    shown = html(gfxflow.diff(hostile_bytes(), changed).markdown())
    assert "<code>&lt;script&gt;alert" in shown
    assert not any(text in shown for text in ("<script", "<img", "\x1b"))


LOOP = """exported f
  v_add_u32 v{a}, v{b}, v0
.Ltop:
  v_mov_b32 v{b}, {constant}
  {inserted}
.Lother:
  s_add_u32 s4, s4, 1
  s_cbranch_scc1 .L{label}
  ret"""


def test_rows_that_differ_in_little_are_marked():
    def build(a=1, b=2, constant=5, inserted="", label="top"):
        return assemble(source(LOOP.format(**locals()), "gfx942"), "gfx942")

    def marks(**change):
        diff = gfxflow.diff(build(), build(**change))
        rows = diff.function("f").instructions().only.fillna("")
        return [*rows], diff.functions.only.fillna("").item()

    assert marks(a=2, b=1) == (["registers", "registers", "", "", ""], "registers")
    assert marks(b=3, constant=6) == (["registers", "", "", "", ""], "")
    assert marks(inserted="s_nop 0") == (["", "", "", "", "offset", ""], "")
    assert marks(label="other") == (["", "", "", "destination", ""], "destination")
    text = str(gfxflow.diff(build(), build(a=3)).function("f"))
    assert "1 in register numbers (r)" in text and text.count(" r ") == 1


def test_long_names_are_told_apart_and_select_their_function(run, tmp_path):
    padding = "".join(f"Li{1000 + n}E" for n in range(30))
    symbols = [f"_Z4sortI{padding}{kind}Evv" for kind in "fs"] + ["_Z4fillIN3lib4halfEEvv"]
    for side, scratch in (("old", 0), ("new", 16)):
        tree(
            tmp_path / side, {f"{n}.co": kernel(s, scratch=scratch) for n, s in enumerate(symbols)}
        )
    builds = tmp_path / "old", tmp_path / "new"
    diff = gfxflow.diff(*builds)
    labels = re.findall(r"^\| `(.*?)` \| scratch", diff.markdown(), re.MULTILINE)
    assert sorted(diff.function(label).name for label in labels) == sorted(symbols)
    whole = max(diff.functions.demangled, key=len)
    for form in ([], ["--markdown"]):
        assert whole not in run("diff", *builds, *form).out
        assert whole in run("diff", *builds, *form, "--wide").out
