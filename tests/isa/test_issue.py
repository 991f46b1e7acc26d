import json

import numpy as np
import pytest

from gfxflow.isa import issue
from gfxflow.isa.decoder import decode
from gfxflow.isa.issue import UNITS, issue_cycles
from gfxflow.isa.tables.loading import supported_processors

V_ADD = (0x02000501,)
S_MOV = (0xBE800080,)
S_LOAD = (0xC0020000, 0)
DS_READ = (0xD86C0000, 0)
GLOBAL_LOAD = (0xDC508000, 0x007F0000)
MFMA_32X32X8_F16 = (0xD3CC0000, 0x04022D14)
MFMA_16X16X128_FP8 = (0xD3AD0000, 0x04021108)
MFMA_16X16X128_FP4 = (0xD3AD0400, 0x84021108)
V_RCP_RDNA = (0x7E005501,)
V_DUAL_MOV = (0xCA100080, 0x00000080)
INVALID = (0xFFFFFFFF,)


def cycles(processor, *instructions, indices=None):
    data = np.array([word for words in instructions for word in words], "<u4").tobytes()
    code = decode(processor, [(0, data)], np.array([0]))
    assert len(code) == len(instructions)
    return issue_cycles(code, np.array(range(len(code)) if indices is None else indices, np.int64))


def busy(*arguments, **options):
    found = cycles(*arguments, **options)
    assert tuple(found) == UNITS
    return {unit: n for unit, n in found.items() if n}


@pytest.mark.parametrize("processor", ["gfx942", "gfx940", "gfx9-4-generic"])
def test_each_unit_has_its_own_sum(processor):
    found = busy(processor, V_ADD, V_ADD, S_MOV, S_LOAD, DS_READ, GLOBAL_LOAD, MFMA_32X32X8_F16)
    assert found == {"valu": 2, "salu": 1, "smem": 1, "lds": 1, "vmem": 1, "matrix": 8, "issue": 7}


def test_the_rate_of_an_encoding_depends_on_the_processor():
    assert busy("gfx90a", MFMA_32X32X8_F16)["matrix"] == 16


def test_a_rate_that_depends_on_operands_is_the_least():
    assert busy("gfx950", MFMA_16X16X128_FP8) == busy("gfx950", MFMA_16X16X128_FP4)
    assert busy("gfx950", MFMA_16X16X128_FP4)["matrix"] == 4


def test_rdna_has_a_transcendental_unit():
    assert busy("gfx1100", V_RCP_RDNA) == {"trans": 1, "issue": 1}


def test_a_vopd_is_one_instruction():
    assert busy("gfx1100", V_DUAL_MOV) == {"valu": 1, "issue": 1}


def test_only_the_given_instructions_count():
    assert busy("gfx942", V_ADD, S_MOV, indices=[1]) == {"salu": 1, "issue": 1}
    assert busy("gfx942", V_ADD, indices=[]) == {}


def test_sums_do_not_wrap():
    assert busy("gfx942", *[MFMA_32X32X8_F16] * 300) == {"matrix": 2400, "issue": 300}


@pytest.mark.parametrize("processor", supported_processors())
def test_every_processor_has_a_model_in_which_an_invalid_word_adds_nothing(processor):
    assert busy(processor, INVALID) == {}


def test_a_processor_without_a_model_has_no_bound(tmp_path, monkeypatch):
    (tmp_path / "issue.json").write_text(json.dumps({"models": []}))
    monkeypatch.setattr(issue, "PATH", tmp_path / "issue.json")
    monkeypatch.setattr(issue, "_cycles_by_form", issue._cycles_by_form.__wrapped__)
    assert cycles("gfx942", V_ADD) is None
