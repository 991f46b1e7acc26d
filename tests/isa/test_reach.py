"""How far instructions reach into the register files, against their own lists of accesses."""

import numpy as np
import pytest

from gfxflow.isa.decoder import decode
from gfxflow.isa.reach import AGPRS, SGPRS, SPECIAL_DEPTHS, SPECIALS, VGPRS
from gfxflow.machine import registers as reg


def one_by_one(instruction):
    reach = [0] * 4
    for written, accesses in enumerate((instruction.reads, instruction.writes)):
        for access in accesses:
            first, end = access.register, access.register + access.count
            if first >= reg.AGPR0:
                file, count = AGPRS, end - reg.AGPR0
            elif first >= reg.VGPR0:
                file, count = VGPRS, end - reg.VGPR0
            elif first < reg.SGPR_COUNT:
                file, count = SGPRS, min(end, reg.SGPR_COUNT)
            else:
                file, count = SPECIALS, SPECIAL_DEPTHS.get(first & ~1, 0) * written
            reach[file] = max(reach[file], count)
    return reach


@pytest.mark.parametrize("target", ["gfx803", "gfx950", "gfx1030", "gfx1100", "gfx1250"])
def test_random_words_in_any_wave_size(target):
    random = np.random.default_rng(6)
    plain = decode(target, [(0, random.bytes(4000))])
    mixed = random.choice(np.array([0, 32, 64], np.uint8), len(plain))
    for code in map(plain.with_wave_sizes, (0, 64, mixed)):
        expected = [one_by_one(code.at(index)) for index in range(5, len(code))]
        assert code.reach(5, len(code)).T.tolist() == expected
