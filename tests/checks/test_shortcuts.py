"""The shortcuts of the checks lose no finding."""

import random

import gfxflow
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.usage import Usage
from tests.binary.builders import kernel_text, note


def test_bounds_and_alike_kernels_change_no_finding(monkeypatch):
    """Kernels that branch, call and fall into each other, with a few sorts of metadata."""
    chance, count, text, described = random.Random(6), 120, "", []
    for number in range(count):
        lines = []
        for place in range(3):
            label = (
                f".L{chance.choice([number] * 12 + [*range(0, count, 40)])}_{chance.randrange(3)}"
            )
            flow = ["s_endpgm", "s_endpgm", f"s_branch {label}", f"s_cbranch_scc0 {label}", ""]
            lines += [
                f".L{number}_{place}: v_mov_b32 v{chance.choice([1] * 9 + [20])}, 0",
                chance.choice([*flow * 3, f"s_call_b64 s[0:1], {label}"]),
            ]
        text += kernel_text(f"k{number}", "\n".join(lines), vgprs=chance.choice([8, 8, 24]))
        metadata = {".symbol": f"k{number}.kd", ".vgpr_count": chance.choice([8, 9, "x"])}
        described.append(metadata | {".args": chance.choice([[], [{".offset": -1, ".size": 4}]])})
    obj = gfxflow.assemble(text + note({"amdhsa.kernels": described}), "gfx900")
    quick = obj.check()
    monkeypatch.setattr(Usage, "surely_fits", lambda *_: False)
    monkeypatch.setattr(KernelDescriptor, "likeness", property(lambda self: self))
    assert quick.equals(obj.check())
    assert 10 < list(quick.code).count("register-overflow") < 70
    assert {"bad-metadata", "metadata-mismatch"} < set(quick.code)
