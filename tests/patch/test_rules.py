"""Rules from TOML, the built-in ones, and scans with rules."""

import numpy as np
import pytest

import gfxflow
from tests.corpus.test_store import FORMAT_1
from tests.patch.counting import counts_and_profile
from tests.patch.programs import ROUTES, function, kernel, listing, results
from tests.patch.test_edits import LOOP

DOUBLING = """
# An erratum.
[[rule]]
op = "v_add_u32*"
function = "k"
after = '''
v_mov_b32 {v0}, {dst}   ; a comment
v_add_u32 {dst}, {dst}, {v0}
'''
"""


@pytest.fixture
def rules(tmp_path):
    def write(text, name="fix.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def test_a_rule_applies_once_however_often_it_is_given(rules):
    patched = kernel(LOOP).patch(rules(DOUBLING))
    assert results(patched) == [28] * 32 and list(patched.patches.rule) == ["fix", "fix"]
    as_saved = b"\xef\xbb\xbf" + DOUBLING.replace("a comment", "").replace("\n", "\r\n").encode()
    assert kernel(LOOP).patch(rules(as_saved)).data == patched.data
    assert gfxflow.load(patched.data).patch(str(rules(as_saved, "other.toml"))).data == patched.data


@pytest.mark.parametrize(
    ("keys", "sites"),
    [
        ('function = "saxpy"', 1),
        ('function = "_Z5saxpyfPKfPfjj"', 1),
        ('function = ["sax*", "matmul"]', 2),
        ('function = "axpy"', 0),
        ('targets = "gfx11*"', 0),
        ('targets = ["gfx942"]', 5),
    ],
)
def test_choosing_functions_and_targets(rules, tour, keys, sites):
    path = rules(f'op = "S_ENDPGM"\nbefore = "s_nop 0"\n{keys}')
    assert tour.patch(path).patches.function.nunique() == sites


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it has no rule"),
        ("[[rule]\n", "not valid TOML"),
        ('[[rules]]\nop = "*"', "'rules' is not known"),
        ('op = "*"\n[[rule]]\nop = "*"', "'op' stands outside"),
        ('[[rule]]\nop = "*"', "rule 1: it has no text"),
        ('[[rule]]\nbefore = ""', "it has no op"),
        ('[[rule]]\nop = 3\nbefore = ""', "op must be a text"),
        ('[[rule]]\nop = "*"\nat = "loop"\nbefore = ""', "not 'loop'"),
        ('[[rule]]\nop = "*"\nbefore = ".include \\"x\\""', "before: line 1: .include"),
        ('op = "*"'.encode("utf-16"), "line 1 is not UTF-8"),
    ],
)
def test_a_bad_file_of_rules(rules, tour, text, cause):
    with pytest.raises(gfxflow.FormatError, match=r"fix\.toml: ") as refusal:
        tour.patch(rules(text))
    assert cause in str(refusal.value)


def test_a_missing_file_lists_the_built_in_rules(tour):
    with pytest.raises(gfxflow.Error, match="count-blocks and split-ds-pairs"):
        tour.patch("split-pairs")


def test_a_replacement_may_not_drop_a_modifier(rules):
    obj = kernel("ds_write_b32 v2, v0 offset:8\nds_read_b32 v1, v2 offset:8\ns_waitcnt 0")
    rule = 'op = "ds_read_b32"\nreplace = "ds_read_u8 {dst}, {vaddr} %s"'
    with pytest.raises(gfxflow.PatchError, match="would drop `offset:8`"):
        obj.patch(rules(rule % ""))
    assert results(obj.patch(rules(rule % "{modifiers}"))) == list(range(32))


PAIRS = [
    "ds_read2_b32 v[4:5], v1 offset0:1 offset1:3",
    "ds_read2_b32 v[0:1], v0 offset1:255",
    "ds_read2_b32 v[0:1], v1 offset1:7",
    "ds_read2_b64 v[0:3], v1 offset0:2 offset1:1",
    "ds_read2st64_b64 v[4:7], v1 offset0:1 offset1:2",
    "ds_write2_b32 v1, v4, v5 offset0:9 offset1:2",
    "ds_write2st64_b64 v1, v[4:5], v[6:7] offset1:3",
]


def lds_kernel(
    pair,
    target,
):
    """Both the registers and LDS go into its result."""
    wait = "s_wait_dscnt 0" if target.startswith("gfx12") else "s_waitcnt lgkmcnt(0)"
    lines = ["v_lshlrev_b32 v8, 7, v0", "v_mov_b32 v9, v2"]
    places = [*range(0, 64, 4), 512, 516, 1020, 1024, 1028, 1536, 1540]
    for place in places:
        lines += [f"v_xor_b32 v3, {place * 977 + 1}, v8", f"ds_write_b32 v8, v3 offset:{place}"]
    lines += [wait, *(f"v_xor_b32 v{n}, {n}, v8" for n in range(2, 8))]
    lines += ["v_mov_b32 v0, v8", "v_mov_b32 v1, v8", pair, wait, "v_mov_b32 v10, 0"]
    mix = "v_alignbit_b32 v10, v10, v10, 3\nv_xor_b32 v10, v10, v{}"
    lines += map(mix.format, range(8))
    for place in places:
        lines += [f"ds_read_b32 v0, v8 offset:{place}", wait, mix.format(0)]
    return kernel("\n".join([*lines, "v_mov_b32 v1, v10", "v_mov_b32 v2, v9"]), target, vgprs=12)


@pytest.mark.parametrize("target", ["gfx942", "gfx1030", "gfx1250"])
@pytest.mark.parametrize("pair", PAIRS)
def test_a_split_pair_does_the_same(pair, target):
    obj = lds_kernel(pair, target)
    patched = obj.patch("split-ds-pairs")
    assert results(patched, items=1) == results(obj, items=1) != [0]
    assert not patched.instructions().op.str.contains("2(?:st64)?_(?:rtn_)?b").any()
    assert patched.patch("split-ds-pairs") is patched


def test_an_exchange_goes_in_the_order_that_keeps_its_data():
    """The emulator does not run the pair."""
    patched = function("ds_wrxchg2_rtn_b32 v[4:5], v1, v6, v4 offset1:1\ns_waitcnt 0").patch(
        "split-ds-pairs"
    )
    halves = ["ds_wrxchg_rtn_b32 v5, v1, v4 offset:4", "ds_wrxchg_rtn_b32 v4, v1, v6"]
    assert listing(patched).split("\n")[:2] == halves


def test_an_offset_past_16_bits_moves_into_the_address():
    body = """
v_mov_b32 v4, 5
v_mov_b32 v5, 6
v_lshlrev_b32 v3, 3, v0
ds_write2st64_b64 v3, v[4:5], v[4:5] offset0:1 offset1:200
ds_read2st64_b64 v[4:7], v3 offset0:200 offset1:2
s_waitcnt lgkmcnt(0)
v_mov_b32 v1, v5
"""
    patched, out = kernel(body, "gfx950").patch("split-ds-pairs"), np.zeros(32, np.uint32)
    patched.function("k").run(1, 32, (out,), lds=120_000, loads="late")
    assert out.tolist() == [6] * 32 and "0x10000" in listing(patched)


def test_halves_in_different_banks():
    body = """
v_lshlrev_b32 v3, 3, v0
v_mov_b32 v4, 8
v_mov_b32 v1, 0
v_mov_b32 v5, 0
ds_store_2addr_b64 v3, v[0:1], v[4:5] offset1:64
.long 0xd9dc4000, 0xfe000003 ; ds_load_2addr_b64 v[254:257], v3 offset1:64
s_wait_dscnt 0
s_set_vgpr_msb 4
v_add_nc_u32 v1, v254, v0
s_set_vgpr_msb 0x400
"""
    patched = kernel(body, "gfx1250", vgprs=272).patch("split-ds-pairs")
    assert results(patched) == [n + 8 for n in range(32)]


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("ds_wrxchg2_rtn_b32 v[4:5], v1, v5, v4 offset1:1", "overwrites a source of the other"),
        ("ds_wrxchg2_rtn_b32 v[2:3], v0, v1, v1", "exchanges one address twice"),
        ("ds_write2_b32 v1, v4, v5", "two values to one address"),
    ],
)
def test_pairs_that_cannot_be_split(pair, cause):
    with pytest.raises(gfxflow.PatchError, match=cause):
        function(f"{pair}\ns_waitcnt 0").patch("split-ds-pairs")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1250"])
def test_counted_blocks_equal_the_profile(target, route):
    obj, (x, y, out) = gfxflow.load("sample:tour", target), np.ones((3, 700), np.float32)
    counted, profiled = counts_and_profile(obj, "lengths", 3, 256, (x, y, out, 600), route)
    assert counted == profiled and len(set(counted.values())) > 2


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1250"])
def test_counting_in_an_exported_function_keeps_every_lane(target):
    patched = function(
        "s_mov_b32 s4, exec_lo\ns_mov_b32 exec_lo, 2\ns_branch on\non: s_mov_b32 exec_lo, s4",
        target,
    ).patch("count-blocks")
    counters, given = np.zeros(2, np.uint64), {f"v{n}": 70 + n for n in range(40)}
    after = patched.function("snippet").call(**given, variables={"gfxflow_counters": counters})
    assert counters.tolist() == [1, 1] and all((after[name] == given[name]).all() for name in given)


def test_data_among_the_code_is_no_site():
    obj = kernel("v_mov_b32 v1, v0", more="ds_read2_b32 v[0:1], v2 offset1:1\ns_endpgm")
    assert obj.patch("split-ds-pairs") is obj
    unused = (
        ".type unused,@function\nunused: ds_read2_b32 v[0:1], v2 offset1:1\ns_setpc_b64 s[30:31]"
    )
    assert list(
        kernel("v_mov_b32 v1, v0", more=unused).patch("split-ds-pairs").patches.function
    ) == ["unused"]


def test_a_scan_records_each_patch_and_compare_counts_them(run, rules, tmp_path):
    sources = ["sample:tour", "sample:fallthrough"]
    status, out, _ = run("scan", *sources, "--rules", "split-ds-pairs", "-o", tmp_path / "a", "-j1")
    table = gfxflow.Corpus.read(tmp_path / "a").objects.set_index("source")
    row, tour = table.loc["sample:tour::gfx942"], gfxflow.load("sample:tour::gfx942")
    assert (status, row.patch_outcome, row.patch_sites) == (0, "patched", 1)
    assert row.patch_sha256 == tour.patch("split-ds-pairs").sha256
    untouched = table[table.patch_outcome == "untouched"]
    assert f"3 patched, {len(untouched)} untouched, 0 refused" in out
    assert list(untouched.patch_sha256) == list(untouched.sha256) != []

    bad = rules('op = "ds_*"\ntargets = "gfx942"\nbefore = "v_bogus"')
    after = gfxflow.scan(sources, tmp_path / "b", 1, rules=bad)
    assert after.objects.set_index("source").patch_reason["sample:tour::gfx942"] == "bad-text"
    comparison = gfxflow.compare(tmp_path / "a", after)
    assert comparison.patch_transitions.loc["patched"].tolist() == [0, 2, 1]
    assert sorted(comparison.patch_changes.change) == ["changed", "changed", "regression"]
    assert "#### Patches that are now refused" in comparison.markdown()
    status, out, _ = run("compare", tmp_path / "a", tmp_path / "b", "--fail-on", "regression")
    assert status == 1 and "1 newly refused by the patcher" in out and "bad-text" in out


def test_scans_without_rules_have_nulls():
    old = gfxflow.Corpus.read(FORMAT_1)
    assert old.objects.patch_outcome.isna().all()
    assert not gfxflow.compare(old, old).patch_transitions.to_numpy().any()


DUAL = (
    "v_mov_b32 v1, 0\nv_add_nc_u32 v3, 1, v0\nv_dual_mov_b32 v4, 5 :: v_dual_add_nc_u32 v1, 7, v0"
)


def test_an_op_fits_by_the_manuals_name_whatever_its_encoding(rules):
    patched = kernel(DUAL, "gfx1100").patch(rules('op = "v_add_nc_u32"\nbefore = "s_nop 0"'))
    assert len(patched.patches) == 2 and results(patched) == list(range(7, 39))


def test_a_rule_does_not_replace_the_other_half_of_a_dual_instruction(rules):
    with pytest.raises(gfxflow.PatchError, match="both halves"):
        kernel(DUAL, "gfx1100").patch(rules('op = "v_dual_mov_b32"\nreplace = ""'))


def test_a_gate_fails_if_only_one_scan_had_rules(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("scan", "sample:order-1", "-o", "plain")
    run("scan", "sample:order-1", "-o", "patched", "--rules", "split-ds-pairs")
    status, _, err = run("compare", "plain", "patched", "--fail-on", "regression")
    assert status == 1 and "only one of the scans had rules" in err
