"""Writable variables that no other code can name."""

import subprocess

import pytest

import gfxflow
from gfxflow.binary.assembler import TRIPLE, assemble, zig
from tests.corpus.builds import tree
from tests.flow.programs import source


def reader(function, variable, padding=""):
    return f"""exported {function}; {padding}; s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, {variable}@rel32@lo+4; s_addc_u32 s5, s5, {variable}@rel32@hi+12
        s_load_dword s4, s[4:5], 0; v_mov_b32 v0, s4; ret;"""


def text(code, section=".data", **values):
    data = "".join(f".type {n},@object; .size {n}, 4; {n}: .long {v};" for n, v in values.items())
    return source(f"{code}{section};{data}".replace(";", "\n"), "gfx942")


def stripped(*arguments, **values):
    return assemble(text(*arguments, **values), "gfx942", link_flags=["--strip-all"])


def statuses(before, after):
    table = gfxflow.diff(before, after).functions
    return dict(zip(table.name, table.status, strict=True))


@pytest.mark.parametrize(("section", "value"), [(".data", 1), (".bss", 0)])
def test_a_switch_between_variables_with_equal_bytes_is_seen(section, value):
    def build(variable, padding=""):
        code = reader("f", variable, padding) + reader("g", "x") + reader("h", "y")
        return stripped(code, section, x=value, y=value)

    first, others = build("x"), {"g": "identical", "h": "identical"}
    assert statuses(first, build("y")) == {"f": "changed", **others}
    assert statuses(first, build("y", "s_nop 0")) == {"f": "changed", **others}
    assert statuses(first, build("x", "s_nop 0")) == {"f": "equivalent", **others}


def test_a_twin_that_nothing_points_at_counts():
    builds = (stripped(reader("f", v) + reader("g", "p"), x=1, p=7, y=1) for v in "xy")
    assert statuses(*builds)["f"] == "changed"


def test_variables_with_bytes_of_their_own_may_move():
    code = reader("f", "x") + reader("g", "y")
    assert gfxflow.diff(stripped(code, x=1, y=2), stripped(code, y=2, x=1)).verdict == "identical"


def test_a_value_goes_with_its_variable(tmp_path):
    code = reader("f", "x") + reader("g", "y")
    diff = gfxflow.diff(*(assemble(text(code, x=x, y=3 - x), "gfx942") for x in (1, 2)))
    assert (diff.verdict, diff.notes) == ("changed", ("Data differs: x, y.",))

    def folder(f, g):
        held = {n: assemble(text(reader(n, "x"), x=x), "gfx942") for n, x in (("f", f), ("g", g))}
        return tree(tmp_path / str(f), held)

    assert gfxflow.diff(folder(1, 2), folder(2, 1)).verdict == "changed"


def test_two_files_variables_of_one_name_are_told_apart(tmp_path):
    def unlinked(name, code):
        command = [zig(), "clang", "-target", TRIPLE, "-mcpu=gfx942", "-c", "-x", "assembler", "-"]
        subprocess.run(
            [*command, "-o", tmp_path / name], input=text(code, x=1).encode(), check=True
        )
        return tmp_path / name

    def build(first, second):
        files, out = (unlinked("a.o", first), unlinked("b.o", second)), tmp_path / "out"
        subprocess.run([zig(), "ld.lld", "-shared", *files, "-o", out], check=True)
        return out.read_bytes()

    writer, f, g = (reader(name, "x") for name in ("writer", "f", "g"))
    assert statuses(build(writer + f, g), build(writer, f + g))["f"] == "changed"
