import random

import numpy as np
import pytest

from gfxflow.errors import UnsupportedError
from gfxflow.isa import decoder
from gfxflow.isa.boundaries import instruction_starts
from gfxflow.isa.decoder import Code, decode, decode_together
from gfxflow.isa.distinct import first_equal, number
from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.isa.tables.loading import supported_processors
from gfxflow.machine.registers import VCC_HI, VGPR0

FUZZED = ["gfx803", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
NOP, MOVE_LITERAL = "BF800000", "BE8000FF 0000012A"  # on gfx9


def words(text):
    return b"".join(bytes.fromhex(word)[::-1] for word in text.split())


def listing(code):
    return list(zip(code.address.tolist(), code.texts(0, len(code)), strict=True))


def noise(seed, count):
    """Random words, many of them sparse, so that long instructions are often valid."""
    generator = random.Random(seed)
    bits = generator.getrandbits
    chosen = (
        generator.choice((bits(32), bits(32) & bits(32) & bits(32), 0xC0000000 | bits(14) << 16))
        for _ in range(count)
    )
    return b"".join(word.to_bytes(4, "little") for word in chosen)


@pytest.mark.parametrize("target", FUZZED)
def test_decoding_together_gives_each_what_it_gets_alone(target):
    # The last two are the halves of one instruction on gfx950, of which the first is one too.
    pieces = [noise(seed, seed % 9) for seed in range(200)]
    pieces += [words("D3AC0000 00020D05"), words("D3AD0800 04020100")]
    codes = [
        Code([(64, a), (0, b)], [4, 6, 72])
        for a, b in zip(pieces[:50], pieces[50:100], strict=True)
    ]
    codes += [Code([], []), *(Code([(256, piece)], []) for piece in pieces[100:])]
    together = decode_together(target, codes)
    assert [*map(listing, together)] == [listing(decode(target, *code)) for code in codes]


@pytest.mark.parametrize("target", FUZZED)
def test_two_threads_decode_what_one_does(target, monkeypatch):
    sections = [(0, noise(f"halves {target}", 3000))]
    cases = [[], [4], [5000], range(0, 12000, 44)]
    expected = [listing(decode(target, sections, restarts)) for restarts in cases]
    monkeypatch.setattr(decoder, "HALVED_FROM_WORDS", 1)
    monkeypatch.setattr(decoder, "STRETCH_WORDS", 397)
    assert [listing(decode(target, sections, restarts)) for restarts in cases] == expected


def test_no_code():
    for sections in ([], [(0, b"")], [(0, b"abc")]):
        code = decode("gfx1100", sections, [0, 4])
        assert len(code) == len(code.texts(0, 0)) == code.accesses(0, 0).owners == 0
        assert code.index_of(0) is None
        assert code.with_op("s_nop") == []


def test_every_processor_decodes():
    processors = supported_processors()
    assert {"gfx801", "gfx9-4-generic", "gfx10-3-generic", "gfx1153", "gfx1251"} < set(processors)
    for processor in processors:
        assert listing(decode(processor, [(0, words(NOP))])) == [(0, "s_nop 0")]


@pytest.mark.parametrize("target", ["gfx700", "gfx1300", "gfx999", "gfx1259", ""])
def test_other_targets_are_refused(target):
    with pytest.raises(UnsupportedError, match="decoding is not supported"):
        decode(target, [])


def test_sections_are_decoded_apart_and_listed_by_address():
    sections = [(0x200, words(MOVE_LITERAL) + b"\0"), (0x102, words(f"{NOP} BE8000FF"))]
    code = decode("gfx90a:xnack-", sections)
    assert listing(code) == [
        (0x102, "s_nop 0"),
        (0x106, ".long 0xbe8000ff"),
        (0x200, "s_mov_b32 s0, 0x12a"),
    ]
    assert [code.index_of(a) for a in (0x200, 0x204, -4, 1 << 64)] == [2, None, None, None]


def test_the_next_word_can_decide_the_size():
    # The same first word is an SDWA v_nop if its extension is 0, and a plain one otherwise.
    code = decode("gfx1030", [(0, words(f"7E0000F9 00000000 7E0000F9 {NOP}"))])
    assert code.size.tolist() == [8, 4, 4]


def test_a_restart_cuts_the_instruction_that_crosses_it():
    data = words(f"BE8000FF {NOP}")
    assert len(decode("gfx942", [(8, data)], [0, 8, 13, 16, 400])) == 1
    code = decode("gfx942", [(8, data)], [12])
    assert code.control.tolist() == [Control.INVALID, Control.NONE]
    assert code.size.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("D0310000 00000000 7C7C2824", "tensor_load_to_lds s[36:39], s[40:47]"),
        (
            "CC350000 000389C8 CC330004 04128940",
            "v_wmma_scale_f32_16x16x128_f8f6f4 v[4:11], v[64:79], v[68:83], v[4:11], v200, v196",
        ),
    ],
)
def test_non_canonical_forms_decode_whole(encoding, text):
    code = decode("gfx1250", [(0, words(f"{encoding} {NOP}"))])
    assert code.texts(0, 2).tolist() == [text, "s_nop 0"]
    assert code.canonical.tolist() == [False, True]
    assert not code.at(0).canonical


@pytest.mark.parametrize(
    ("target", "data", "first"),
    [
        ("gfx1250", "ff ff 0a bf", ".long 0xbf0affff"),
        ("gfx950", "f9 00 59 00 00 00 00 d7", ".long 0x005900f9"),
        ("gfx1250", "ff 4e 80 be be 00 00 00", ".long 0xbe804eff"),
    ],
)
def test_inputs_that_crash_llvm(target, data, first):
    code = decode(target, [(0, bytes.fromhex(data))])
    assert code.at(0).text == first
    assert code.size.sum() == len(data.split())


@pytest.mark.parametrize("target", FUZZED)
def test_any_bytes_decode_as_they_would_one_instruction_at_a_time(target, monkeypatch):
    data = noise(target, 1500)
    windows = [(32 * n, data[4 * n : 4 * n + 20]) for n in range(len(data) // 4)]
    alone = decode(target, windows)
    expected, address = [], 0
    while address < len(data):
        found = alone.at(alone.index_of(8 * address))
        expected.append((address, found.text))
        address += found.size
    assert sum(not text.startswith(".long") for _, text in expected) > 400
    assert listing(decode(target, [(0, data)])) == expected
    monkeypatch.setattr(decoder, "STRETCH_WORDS", 97)
    assert listing(decode(target, [(0, data)])) == expected


@pytest.mark.parametrize("target", FUZZED)
def test_columns_agree_with_instructions(target):
    code = decode(target, [(0, noise(f"columns {target}", 4000))])
    waves = np.random.default_rng(0).choice(np.array([0, 32, 64], np.uint8), len(code))
    code = code.with_wave_sizes(waves)
    accesses, texts = code.accesses(5, len(code)), code.texts(0, len(code))
    rows = {"reads": {}, "writes": {}}
    for side, by_owner in rows.items():
        for owner, *row, _ in zip(*(c.tolist() for c in getattr(accesses, side)), strict=True):
            by_owner.setdefault(owner, set()).add(tuple(row))
    for index in range(5, len(code)):
        found = code.at(index)
        assert found.text == texts[index]
        assert found.op == code.op_names[code.op[index]]
        assert found.format == code.format_names[code.format[index]]
        assert (found.size, found.control) == (code.size[index], code.control[index])
        for side, by_owner in rows.items():
            listed = by_owner.get(accesses.ids[index - 5], set())
            own = {
                (a.register, a.count, -1 if a.bank_shift is None else a.bank_shift, a.kind)
                for a in getattr(found, side)
            }
            if code.wave_size[index]:
                assert listed == own, found.text
            else:
                assert own <= listed, found.text
                assert _covered(listed) == _covered(own), found.text


def _covered(rows):
    return {register for first, count, *_ in rows for register in range(first, first + count)}


def test_writers_include_indexed_writes_and_either_wave_size():
    # s_movreld_b32 s4, s1; v_cmp_eq_u32_e32 vcc, v0, v1; v_mov_b32 v2, v0
    code = decode("gfx1030", [(0, words("BE843001 7D840300 7E040300"))])
    accesses = code.accesses(0, 3)
    assert accesses.owners_writing(50)[accesses.ids].tolist() == [True, False, False]
    assert accesses.owners_writing(VCC_HI)[accesses.ids].tolist() == [False, True, False]
    assert accesses.owners_reading(VGPR0)[accesses.ids].tolist() == [False, True, True]
    assert code.at(1).writes[0].kind == AccessKind.CONDITIONAL
    assert not code.with_wave_sizes(32).accesses(0, 3).owners_writing(VCC_HI).any()
    with pytest.raises(ValueError, match="wave sizes"):
        code.with_wave_sizes(16)


def test_distinct_tells_literals_and_wave_sizes_apart():
    add = "D5030000 0001FF00"  # v_add_f32_e64 v0, v0, LITERAL
    code = decode("gfx1100", [(0, words(f"{add} 00000100 {add} 00000200 {add} 00000100 " * 2))])
    code = code.with_wave_sizes(np.array([32, 32, 32, 64, 32, 32], np.uint8))
    ids, examples = code.distinct(1, 6)
    assert examples[ids[0]] in (1, 4)
    assert [ids.tolist().index(id) for id in ids] == [0, 1, 2, 0, 1]


def test_branch_targets_and_labels():
    code = decode("gfx942", [(0x100, words(f"BF820001 {NOP} BF85FFFD"))])
    assert code.branch_targets([0, 2]).tolist() == [0x108, 0x100]
    assert code.texts(0, 3, {0x100: "top", 0x104: "x"}).tolist() == [
        "s_branch 1",
        "s_nop 0",
        "s_cbranch_scc1 top",
    ]
    assert code.texts(2, 3).tolist() == ["s_cbranch_scc1 65533"]


def test_banks_show_in_comments():
    code = decode("gfx1250", [(0, words("06020702 06020702"))])
    assert code.texts(0, 2, banks=np.array([0, 0b10_00_00_01], np.uint8)).tolist() == [
        "v_add_f32_e32 v1, v2, v3",
        "v_add_f32_e32 v1 /*v513*/, v2 /*v258*/, v3",
    ]


@pytest.mark.parametrize("choices", [(1,), (2,), (5,), (1, 2), (2, 2, 2, 3), (1, 2, 3, 4, 5)])
def test_starts_equal_a_plain_walk(choices):
    steps = np.random.default_rng(1).choice(np.array(choices, np.uint8), 3000)
    expected = [0]
    while expected[-1] < len(steps):
        expected.append(expected[-1] + int(steps[expected[-1]]))
    assert instruction_starts(steps).tolist() == expected[:-1]


@pytest.mark.parametrize("count", [0, 5, 100_000])
def test_equal_rows_get_one_id(count):
    columns = list(np.random.default_rng(2).integers(0, 200, (2, count), np.uint64) << 50)
    ids, examples = number(first_equal(columns))
    assert len(examples) == len(set(zip(*columns, strict=True)))
    assert all((column[examples][ids] == column).all() for column in columns)


def test_a_double_atomic_of_system_scope_is_decoded_on_gfx942():
    code = decode("gfx942", [(0, bytes.fromhex("00803cdf00027f00"))])
    assert code.at(0).text == "global_atomic_add_f64 v[0:1], v[2:3], off sc1"


def test_a_test_of_class_that_names_its_destination_leaves_vcc():
    code = decode("gfx942", [(0, bytes.fromhex("f904287c01800506"))])
    assert code.at(0).text.startswith("v_cmp_class_f16_sdwa s[0:1]")
    assert [write.register for write in code.at(0).writes] == [0]
