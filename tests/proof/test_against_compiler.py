"""Each callee that the compiler names for a call is exactly what the proof finds there."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from gfxflow.binary.assembler import TRIPLE, zig
from gfxflow.binary.image import Image
from gfxflow.flow.layout import Layout
from gfxflow.flow.program import Program
from gfxflow.proof.prove import prove

SOURCES = Path(__file__).with_name("sources")
WAVES = [("gfx803", 64), ("gfx906", 64), ("gfx942", 64), ("gfx1250", 32)] + [
    (target, size) for target in ("gfx1030", "gfx1100", "gfx1201") for size in (32, 64)
]
HIP = ["-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc"]
MACHINE_CODE = re.compile(
    r"# Machine code for function (?P<function>\S+):"
    r"|(?:SI_CALL|SI_TCRETURN)[^,]*, (?:@(?P<callee>[\w.]+)|0)"
    r"|(?P<ret>S_SETPC_B64_return)"
)


def compiled(source, target, wave_size, level, folder, link=True):
    """Return a program, and what the compiler says of each function's sites, in order.

    That is the name in a direct call's relocation, None for an indirect call, or "return".
    """
    language = ["-target", TRIPLE, f"-mcpu={target}"]
    if source.suffix == ".hip":
        language = [*HIP, f"--offload-arch={target}"]
    flags = [level, "-nogpulib", "-c", *["-mwavefrontsize64"] * (wave_size == 64)]
    flags += ["-mllvm", "-print-after=branch-relaxation"]
    output = folder / "program.o"
    command = [zig(), "clang", *language, *flags, source, "-o", output]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    if link and source.suffix != ".hip":  # the HIP driver links by itself
        subprocess.run([zig(), "ld.lld", "-shared", output, "-o", folder / "linked"], check=True)
        output = folder / "linked"
    sites = defaultdict(list)
    for match in MACHINE_CODE.finditer(dump):
        if match["function"]:
            function = match["function"]
        else:
            sites[function].append("return" if match["ret"] else match["callee"])
    return Program(Image(output.read_bytes(), source.name)), sites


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
                assert not any(function in callees for callees in expected.values()), site
            elif callee == "return":
                assert (site.kind, site.reason) == ("return", None), (function, site)
            else:
                where = ((addresses[callee],), ()) if callee in addresses else ((), (callee,))
                assert (site.targets, site.external, site.reason) == (*where, None), function
    return indirect, addresses


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize(("target", "wave_size"), WAVES)
def test_c(target, wave_size, level, tmp_path):
    indirect, addresses = check(*compiled(SOURCES / "calls.c", target, wave_size, level, tmp_path))
    if level != "-O0":  # which passes pointers through memory
        steps = tuple(sorted(addresses[name] for name in ("triple", "halve", "square", "negate")))
        sites = [site for function in indirect.values() for site in function]
        assert sites
        assert [(site.targets, site.reason) for site in sites] == [(steps, None)] * len(sites)


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize(("target", "wave_size"), WAVES)
def test_hip(target, wave_size, level, tmp_path):
    indirect, _ = check(*compiled(SOURCES / "shapes.hip", target, wave_size, level, tmp_path))
    # A vtable pointer lives in writable memory.
    assert {site.reason for sites in indirect.values() for site in sites} == {"unknown-memory"}


@pytest.mark.parametrize("target", ["gfx942", "gfx1250"])
def test_relocatable_object(target, tmp_path):
    wave_size = dict(WAVES)[target]
    check(*compiled(SOURCES / "calls.c", target, wave_size, "-O2", tmp_path, link=False))
