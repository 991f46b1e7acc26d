"""Each callee that the compiler names for a call is exactly what the proof finds there."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from gfxflow.binary.assembler import TRIPLE, assemble, zig
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.flow.structure.layout import Layout
from gfxflow.proof.prove import prove
from tests.programs import few

SOURCES = Path(__file__).with_name("sources")
WAVES = [("gfx803", 64), ("gfx906", 64), ("gfx942", 64), ("gfx1250", 32)] + [
    (target, size) for target in ("gfx1030", "gfx1100", "gfx1201") for size in (32, 64)
]
LEVELS = ["-O2", *(pytest.param(level, marks=pytest.mark.sweep) for level in ("-O0", "-Os"))]
HIP = ["-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc"]
MACHINE_CODE = re.compile(
    r"# Machine code for function (?P<function>\S+):"
    r"|(?:SI_CALL|SI_TCRETURN)[^,]*, (?:@(?P<callee>[\w.]+)|0)"
    r"|(?P<ret>S_SETPC_B64_return)"
)


def compiled(source, target, wave_size, level, link=True):
    """Return a program, and what the compiler says of each function's sites, in order.

    That is the name in a direct call's relocation, None for an indirect call, or "return".
    """
    language = ["-target", TRIPLE, f"-mcpu={target}"]
    if source.suffix == ".hip":
        language = [*HIP, f"--offload-arch={target}"]
    flags = [level, "-nogpulib", "-S", *["-mwavefrontsize64"] * (wave_size == 64)]
    flags += ["-mllvm", "-print-after=branch-relaxation"]
    done = subprocess.run(
        [zig(), "clang", *language, *flags, source, "-o", "-"],
        check=True,
        capture_output=True,
        text=True,
    )
    data = assemble(done.stdout, link=link)
    sites = defaultdict(list)
    for match in MACHINE_CODE.finditer(done.stderr):
        if match["function"]:
            function = match["function"]
        else:
            sites[function].append("return" if match["ret"] else match["callee"])
    return Program(Image(data, source.name)), sites


def check(program, expected):
    """Check the direct calls and returns. Return the indirect calls by function."""
    result = prove(program)
    layout = Layout(program, result.transfers)
    addresses = {symbol.name: symbol.address for symbol in program.image.symbols}
    found, indirect = defaultdict(list), defaultdict(list)
    for site in result.sites:
        found[layout.function_at(site.address).name].append(site)
    assert result.problems == ()
    assert found.keys() == expected.keys()
    for function, sites in found.items():
        for site, callee in zip(sites, expected[function], strict=True):
            if callee is None:
                indirect[function].append(site)
            elif site.verdict == "unreachable":
                index = program.instructions.index_of(site.address)
                last_stop = max(i for i in range(index) if program.instructions.control[i])
                is_called = any(function in callees for callees in expected.values())
                assert program.instructions.at(last_stop).op == "s_trap" or not is_called, site
            elif callee == "return":
                assert (site.kind, site.reason) == ("return", None), (function, site)
            else:
                where = ((addresses[callee],), ()) if callee in addresses else ((), (callee,))
                assert (site.targets, site.external, site.reason) == (*where, None), function
    return indirect, addresses


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("target", "wave_size"), few(WAVES, 2))
def test_c(target, wave_size, level):
    indirect, addresses = check(*compiled(SOURCES / "calls.c", target, wave_size, level))
    if level != "-O0":  # which passes pointers through memory
        steps = tuple(sorted(addresses[name] for name in ("triple", "halve", "square", "negate")))
        sites = [site for function in indirect.values() for site in function]
        assert sites
        assert [(site.targets, site.reason) for site in sites] == [(steps, None)] * len(sites)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("target", "wave_size"), WAVES)
def test_hip(target, wave_size, level):
    indirect, _ = check(*compiled(SOURCES / "shapes.hip", target, wave_size, level))
    # A vtable pointer lives in writable memory.
    assert {site.verdict for sites in indirect.values() for site in sites} == {"unresolved"}


@pytest.mark.parametrize("target", ["gfx942", "gfx1250"])
def test_relocatable_object(target):
    wave_size = dict(WAVES)[target]
    check(*compiled(SOURCES / "calls.c", target, wave_size, "-O2", link=False))
