"""Whole builds compared, from objects that the linker lays out in different orders."""

import json
import random
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest

import gfxflow
from gfxflow.binary.assembler import TRIPLE, assemble, zig
from gfxflow.diffing import alignment, meaning
from tests.flow.programs import source
from tests.programs import HOSTILE_NAMES, hostile_bytes

KERNELS = [f"kernel{number}" for number in range(32)]


def module(constant=5, table=3, helper=7, text="hello"):
    """32 kernels that use helpers, a table of pointers, constants, a string and the GOT."""
    lines = [
        "#define HELPER static __attribute__((noinline)) int",
        f"static const int table[] = {{1, 2, {table}, 4, 9, 0, 0}};",
        '__attribute__((visibility("default"))) int counter = 1;',
        f"HELPER scaled(int x) {{ return x * {helper}; }}",
        "HELPER looked_up(int x) { return table[x]; }",
        f'HELPER letter(int x) {{ return "{text}"[x]; }}',
        "HELPER counted(int x) { return x + counter; }",
        "static int (*const choices[])(int) = {scaled, letter};",
        "HELPER chosen(int x) { return choices[x & 1](x) + 1; }",
    ]
    helpers = ["scaled", "looked_up", "letter", "counted", "chosen"]
    for number, name in enumerate(KERNELS):
        added = constant if number == 11 else number + 100
        body = f"*p = {helpers[number % 5]}(*p) + {added};"
        lines.append(f"__attribute__((amdgpu_kernel)) void {name}(int *p) {{ {body} }}")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")

    def build(seed, *flags, target="gfx942", **changes):
        stem = "-".join([target, *(f"{key}{value}" for key, value in changes.items())])
        unlinked, linked = folder / f"{stem}.o", folder / f"{stem}-{seed}{''.join(flags)}.co"
        if not unlinked.exists():
            (folder / "module.c").write_text(module(**changes))
            options = ["-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-nogpulib"]
            command = [zig(), "clang", "-target", TRIPLE, f"-mcpu={target}", *options]
            subprocess.run([*command, "-c", folder / "module.c", "-o", unlinked], check=True)
        shuffles = [f"--shuffle-sections={name}*={seed}" for name in (".text", ".rodata", ".data")]
        subprocess.run(
            [zig(), "ld.lld", "-shared", *shuffles, *flags, unlinked, "-o", linked], check=True
        )
        return linked

    return build


def named(diff):
    table = diff.functions
    return sorted(table[table.status != "identical"].name)


@pytest.mark.parametrize("target", ["gfx942", "gfx1030", "gfx1201", "gfx1250"])
@pytest.mark.parametrize("flags", [(), ("--strip-all",)])
def test_two_link_orders_are_reordered(link, target, flags):
    paths = [link(seed, *flags, target=target) for seed in (1, 2)]
    diff = gfxflow.diff(*paths)
    assert (diff.verdict, named(diff), diff.notes) == ("reordered", [], ())
    assert len(diff.functions) == len(KERNELS) + 5
    stayed = set(diff.functions[~diff.functions.moved].name) & set(KERNELS)
    orders = ([n for n in gfxflow.load(path).functions().name if n in stayed] for path in paths)
    assert next(orders) == next(orders)
    assert set(diff.function("kernel3").instructions().change) == {"same"}

    altered = gfxflow.diff(paths[0], link(2, *flags, target=target, constant=6))
    assert (altered.verdict, named(altered)) == ("changed", ["kernel11"])
    assert list(altered.function("kernel11").instructions().change).count("changed") == 1


def test_a_build_that_only_lies_elsewhere_is_identical(link):
    diff = gfxflow.diff(link(1), link(1, "--section-start=.text=0x80000"))
    assert (diff.verdict, diff.distinct, len(diff.notes)) == ("identical", 1, 1)
    assert gfxflow.diff(link(1), link(1)).notes == ()


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"table": 8}, "looked_up"), ({"text": "jello"}, "letter"), ({"helper": 11}, "scaled")],
)
def test_a_change_is_laid_at_the_function_that_holds_it(link, change, expected):
    diff = gfxflow.diff(link(1), link(2, **change))
    assert (diff.verdict, named(diff)) == ("changed", [expected])
    assert len(named(gfxflow.diff(link(1, "--strip-all"), link(2, "--strip-all", **change)))) == 1


def assembled(code, data=""):
    return gfxflow.assemble(source(code, "gfx942") + data, "gfx942")


def test_the_same_bytes_that_lead_elsewhere_are_changed():
    def build(first, second):
        helpers = "".join(f"function {name}\nret\n" for name in (first, second))
        return assembled(f"kernel main\ncall {first}\ns_endpgm\nexported falls\ns_nop 0\n{helpers}")

    diff = gfxflow.diff(build("one", "two"), build("two", "one"))
    assert named(diff) == ["falls", "main"]


def test_data_that_no_function_names_counts():
    builds = (assembled("kernel main\ns_endpgm", f".data\n.long {value}\n") for value in (1, 2))
    diff = gfxflow.diff(*builds)
    assert (diff.verdict, named(diff), diff.notes) == ("changed", [], ("Data differs: .data.",))


@pytest.mark.parametrize(
    ("declaration", "linked", "status"),
    [
        (".type {0},@object; .size {0}, 4", True, "identical"),
        (".globl {0}; .protected {0}; .type {0},@object; .size {0}, 4", True, "changed"),
        (".globl {0}; .protected {0}", True, "changed"),
        (".weak {0}; .type {0},@object; .size {0}, 4", False, "changed"),
        (".weak {0}", False, "changed"),
    ],
)
@pytest.mark.parametrize("section", [".rodata", '.section .data.rel.ro,"aw"'])
@pytest.mark.parametrize("padding", ["", "s_nop 0"])
def test_variables_that_others_can_write_are_told_apart(
    declaration, linked, status, section, padding, tmp_path
):
    def build(name, padding):
        text = f"""exported f; {padding}; s_getpc_b64 s[4:5]; s_add_u32 s4, s4, {name}@rel32@lo+4
            s_addc_u32 s5, s5, {name}@rel32@hi+12; s_load_dword s4, s[4:5], 0; v_mov_b32 v0, s4; ret
            {section}; {declaration.format("gain")}; gain: .long 1
            {declaration.format("bias")}; bias: .long 1"""
        text = source(text.replace(";", "\n"), "gfx942")
        if linked:
            return assemble(text, "gfx942")
        command = [zig(), "clang", "-target", TRIPLE, "-mcpu=gfx942", "-c", "-x", "assembler", "-"]
        subprocess.run([*command, "-o", tmp_path / "f.o"], input=text.encode(), check=True)
        return (tmp_path / "f.o").read_bytes()

    same = "equivalent" if padding else "identical"
    first = build("gain", "")
    assert gfxflow.diff(first, build("gain", padding)).function("f").status == same
    found = gfxflow.diff(first, build("bias", padding)).function("f")
    assert found.status == status.replace("identical", same)


def test_added_and_removed_functions():
    diff = gfxflow.diff(
        *(assembled(f"exported kept\nret\nexported {n}\nret") for n in ("old", "new"))
    )
    statuses = dict(zip(diff.functions.name, diff.functions.status, strict=True))
    assert statuses == {"kept": "identical", "new": "added", "old": "removed"}
    assert (diff.function("new").before, diff.function("new").after.name) == (None, "new")
    assert list(diff.function("old").instructions().change) == ["removed"]
    ElementTree.fromstring(diff.function("old").draw().svg)


def test_containers_are_matched_by_target(link, tmp_path):
    def pack(name, *members):
        with zipfile.ZipFile(tmp_path / name, "w") as wheel:
            for member in members:
                wheel.write(member, member.name)
        return tmp_path / name

    old = pack("old.whl", link(1), link(1, target="gfx1030"))
    new = pack("new.whl", link(1, target="gfx1030", constant=6), link(1))
    table = gfxflow.diff(old, new).functions
    changed = table[table.status != "identical"]
    assert list(zip(changed.target, changed.name, strict=True)) == [("gfx1030", "kernel11")]
    assert gfxflow.diff(old, new, target="gfx942").verdict == "identical"
    assert gfxflow.diff(old, link(1)).notes == ("Only one build has code for gfx1030.",)
    with pytest.raises(gfxflow.SelectionError, match="choose a target from"):
        gfxflow.diff(old, new).function("kernel11")
    with pytest.raises(gfxflow.SelectionError, match="no target in common: gfx942 against gfx1030"):
        gfxflow.diff(link(1), link(1, target="gfx1030"))
    (tmp_path / "cut.co").write_bytes(link(1).read_bytes()[:2000])
    with pytest.raises(gfxflow.Error, match=r"cut\.co"):
        gfxflow.diff(old, pack("damaged.whl", link(1), tmp_path / "cut.co"))


def test_many_builds_are_grouped(link, run):
    paths = [link(1), link(2), link(1), link(2), link(3, constant=6)]
    diff = gfxflow.diff(*paths)
    assert (diff.verdict, diff.distinct, list(diff.builds.same_as)) == (
        "changed",
        3,
        [0, 1, 0, 1, 4],
    )
    assert list(diff.builds.verdict) == ["identical", "reordered"] * 2 + ["changed"]
    assert set(diff.functions.build) == {1, 4}
    assert run("diff", *paths).out.startswith("changed: 5 builds, 3 distinct\n")


def hungry(vgprs, result="v1"):
    text = source(f"kernel main\ns_endpgm\nexported f\nv_mov_b32 v0, {result}\nret", "gfx942")
    return gfxflow.assemble(text.replace("next_free_vgpr 64", f"next_free_vgpr {vgprs}"), "gfx942")


def test_resources_are_compared():
    kernel, function = gfxflow.diff(hungry(64), hungry(192, "v40")).functions.itertuples()
    assert (kernel.vgprs_before, kernel.vgprs_after, kernel.vgprs_change) == (64, 192, 128)
    assert (kernel.occupancy_before, kernel.occupancy_after) == (7, 2)
    assert {"vgprs", "occupancy"} <= set(kernel.worse)
    assert (function.vgprs_before, function.vgprs_after, function.mix_change) == (2, 41, {})
    assert not any(gfxflow.diff(hungry(192), hungry(64)).functions.worse)


def test_each_gate_fails_on_its_own_finding(link, run, tmp_path):
    for name, obj in {"base": hungry(64), "hungry": hungry(192), "wrong": hungry(64, "v0")}.items():
        (tmp_path / name).write_bytes(obj.data)
    gates = ("reordered", "changed", "different", "resources")
    for builds, expected in [
        ((link(1), link(1)), [0, 0, 0, 0]),
        ((link(1), link(2)), [1, 0, 0, 0]),
        ((tmp_path / "base", tmp_path / "wrong"), [1, 1, 1, 0]),
        ((tmp_path / "base", tmp_path / "hungry"), [1, 1, 0, 1]),
    ]:
        assert [run("diff", *builds, "--fail-on", gate)[0] for gate in gates] == expected
        assert run("diff", *builds)[0] == 0
    records = json.loads(run("diff", tmp_path / "base", tmp_path / "wrong", "--json").out)
    assert [(r["name"], r["formula_after"]) for r in records if r["counterexample"]] == [("f", "a")]
    for arguments in (
        [link(1)],
        [link(1), link(1, target="gfx1030")],
        [link(1), link(2), "-f", "x"],
    ):
        status, out, err = run("diff", *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)


BRANCHY = """
kernel main
  s_cbranch_scc0 {target}
  v_mov_b32 v0, 1
  {inserted}
near:
  v_mov_b32 v1, 2
  s_cbranch_scc1 far
  v_mov_b32 v2, 3
far:
  s_endpgm
"""


def test_changed_blocks_are_marked(run, tmp_path):
    old, longer, rerouted = (
        assembled(BRANCHY.format(target=target, inserted=inserted))
        for target, inserted in [("near", ""), ("near", "v_not_b32 v0, v0"), ("far", "")]
    )
    grown = gfxflow.diff(old, longer).function("main")
    assert list(grown.instructions().change) == ["same"] * 2 + ["added"] + ["same"] * 4
    marked = [[at for _, ats in g.nodes(data="changed") for at in ats] for g in grown.cfgs()]
    assert marked == [[], [grown.after.address + 8]]
    assert gfxflow.diff(old, rerouted).function("main").instructions().change[0] == "changed"

    paths = [tmp_path / name for name in ("old", "new")]
    for path, obj in zip(paths, (old, longer), strict=True):
        path.write_bytes(obj.data)
    assert " > " in run("diff", *paths, "-f", "main").out
    for name in ("both.svg", "both.html"):
        assert run("diff", *paths, "-f", "main", "-o", tmp_path / name)[0] == 0
        assert "1 block changed" in (tmp_path / name).read_text()


def test_long_functions_are_aligned_in_stretches(monkeypatch):
    monkeypatch.setattr(alignment, "_STRETCH", 20)
    rng = random.Random(1)
    lines = [f"v_add_u32 v{rng.randrange(9)}, {n}, v1" for n in range(300)]
    edited = [*lines[:50], *lines[90:200], *["s_nop 1"] * 30, *lines[200:]]
    old, new = (assembled("\n".join(["exported f", *each, "ret"])) for each in (lines, edited))
    counts = gfxflow.diff(old, new).function("f").instructions().change.value_counts()
    assert counts.to_dict() == {"same": 261, "removed": 40, "added": 30}


def test_a_long_function_is_evaluated_when_asked_for(monkeypatch):
    monkeypatch.setattr(meaning, "BUDGET", 0)
    bodies = ("v_not_b32 v0, v0\n" * meaning.SMALL_PAIR, "")
    builds = [assembled(f"exported f\n{body}ret") for body in bodies]
    diff = gfxflow.diff(*builds)
    assert "too much code" in diff.functions.reason[0]
    assert gfxflow.diff(*builds, thorough=True).functions.status[0] == "equivalent"
    assert diff.function("f").status == "equivalent"


def test_code_that_cannot_be_decoded_is_compared_by_its_bytes():
    old, new = (assemble(f"s_nop {count}\ns_endpgm", "gfx700") for count in (0, 1))
    with pytest.warns(UserWarning, match="compared by its bytes"):
        assert [gfxflow.diff(old, other).verdict for other in (old, new)] == [
            "identical",
            "changed",
        ]


def test_names_stay_text():
    changed = hostile_bytes().replace(bytes.fromhex("0103007e"), bytes.fromhex("0203007e"))
    diff = gfxflow.diff(hostile_bytes(), changed)
    for name in HOSTILE_NAMES:
        function = diff.function(name)
        ElementTree.fromstring(function.draw().svg)
        for shown in (diff._repr_html_(), function._repr_html_()):
            assert "<script" not in shown and "<img" not in shown
        assert "\x1b" not in str(function)
