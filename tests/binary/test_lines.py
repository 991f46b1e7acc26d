import io
import random
from functools import cache

import pytest
from elftools.elf.elffile import ELFFile

import gfxflow
from gfxflow.binary.elf.image import Image
from tests.binary import builders as b
from tests.binary.test_bad_input import mutated

FILES = {
    "twice.h": "static float twice(float x) {\n  return x + x;\n}\n",
    "a.cl": '#include "twice.h"\nkernel void a(global float *p, int n) {\n'
    "  for (int i = 0; i < n; i++)\n    p[i] = twice(p[i]);\n}\n",
    "b.cl": "\n" * 300 + "kernel void b(global int *p) {\n  p[1] = p[2] * 77;\n}\n",
}
CLANG = "clang -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -cl-no-stdinc -O1 -c"


@cache
def compiled(flags="-g", link="-shared"):
    steps = [f"{CLANG} {flags} {name}.cl -o {name}.o" for name in "ab"]
    return b.run_zig(FILES, *steps, f"ld.lld {link} a.o b.o -o out")


def places(data):
    obj = gfxflow.load(data)
    tables = [obj.function(name).instructions() for name in "ab"]
    return [(r.file.rpartition("/")[2], r.line) for table in tables for r in table.itertuples()]


@pytest.mark.parametrize("flags", ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-g -Xclang -gdwarf64"])
def test_lines_equal_pyelftools(flags):
    data = compiled(flags)
    dwarf, expected = ELFFile(io.BytesIO(data)).get_dwarf_info(), {}
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        for state in filter(None, (entry.state for entry in program.get_entries())):
            file = program["file_entry"][state.file - (program["version"] < 5)].name.decode()
            if state.line and not state.end_sequence:
                expected[state.address] = (file.rpartition("/")[2], state.line)
    table = gfxflow.load(data).instructions().set_index("address")
    found = {at: (table.file[at].rpartition("/")[2], table.line[at]) for at in expected}
    assert found == expected
    assert {("twice.h", 2), ("b.cl", 302)} <= set(found.values())


@pytest.mark.parametrize(
    ("flags", "link"),
    [
        ("-g -ffunction-sections", "-r"),
        ("-g", "-shared --compress-debug-sections=zlib"),
        ("-g", "-r --compress-debug-sections=zstd"),
    ],
)
def test_relocatable_and_compressed(flags, link):
    assert places(compiled(flags, link)) == places(compiled())


def test_the_graph_shows_lines_and_an_object_without_dwarf_has_none():
    assert "twice.h:2" in gfxflow.load(compiled()).function("a").cfg().draw().svg
    assert set(places(compiled("-g0"))) == {("", 0)}


def test_a_broken_table_is_a_finding_on_its_kernel_alone():
    data = bytearray(compiled())
    data[Image(data, "x").elf.named(".debug_line").sh_offset + 4] = 99
    found = gfxflow.load(bytes(data)).check()
    assert found[["kernel", "code"]].values.tolist() == [["a", "bad-line-table"]]
    assert ("b.cl", 302) in places(bytes(data))


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5"])
def test_fuzzed_tables_never_raise(flags):
    data, rng, broken = compiled(flags), random.Random(flags), 0
    section = Image(data, "x").elf.named(".debug_line")
    start, size = section.sh_offset, section.sh_size
    for _ in range(400):
        table = mutated(data[start : start + size], rng)[:size].ljust(size, b"\0")
        broken += bool(Image(data[:start] + table + data[start + size :], "x").lines.faults)
    assert 0 < broken < 400
