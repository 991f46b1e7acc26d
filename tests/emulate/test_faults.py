"""Whatever goes wrong is a RunError that says where."""

import re

import numpy as np
import pytest

import gfxflow
from gfxflow.emulate.execution import scheduler
from tests.emulate.launches import compiled, kernels

ASSEMBLED = {
    "image": "image_load v0, [v0, v1], s[0:7] dmask:1 dim:SQ_RSRC_IMG_2D; s_endpgm",
    "garbage": ".long 0xffffffff",
    "greedy": "v_mov_b32 v200, 0; s_endpgm",
    "forever": "s_add_co_u32 s4, s4, 1; s_branch -2",
    "stubborn": "v_cmp_gt_u32 vcc_lo, 32, v0; s_cbranch_vccnz -1; s_barrier_signal -1;"
    "s_barrier_wait -1; s_endpgm",
    "lonely": "s_barrier_wait -1; s_endpgm",
    "vandal": "s_getpc_b64 s[2:3]; v_mov_b32 v1, 0; global_store_b32 v1, v0, s[2:3]; s_endpgm",
    "stackless": "scratch_store_b32 off, v0, off; s_endpgm",
    "unending": "s_nop 0",
}


def ints(count):
    return np.zeros(count, np.int32)


def failure(name, *arguments, **options):
    obj = kernels("gfx1201", **ASSEMBLED) if name in ASSEMBLED else compiled()
    with pytest.raises(gfxflow.RunError) as caught:
        obj.function(name).run(*arguments, **options)
    message = str(caught.value)
    assert message.startswith(f"<assembly>: {name}: ") and "\n" not in message
    if place := re.search(r": at (0x\w+) \((.*?)\), work-item", message):
        listed = obj.instructions().set_index("address").text
        assert listed[int(place[1], 16)] == place[2]
    return message


def test_an_access_outside_a_buffer_names_the_first_work_item_that_makes_it():
    message = failure("copy", 3, 100, (ints(300), ints(250), 0))
    assert "work-item 50 of workgroup 2: it reads 4 bytes at offset 1,000 of argument 1" in message
    assert "(global_load_dword " in message and "which has 1,000 bytes" in message
    assert "offset -4 of argument 1" in failure("copy", 1, 8, (ints(8), ints(8), -1))
    assert "writes 4 bytes at 0x0, which is in no buffer" in failure(
        "copy", 1, 8, (None, ints(8), 0)
    )
    message = failure("places", (2, 2), (4, 2), (ints(31),))
    assert "work-item (3, 1, 0) of workgroup (1, 1, 0)" in message


def test_no_address_reaches_other_memory():
    whole, rng = np.zeros(3000, np.int32), np.random.default_rng(0)
    inner, source = whole[1000:2000], np.ones(64, np.int32)
    host = (whole.ctypes.data - inner.ctypes.data) // 4
    for shift in (host, 1000, -1, 2**30, -(2**30), 2**62 + 1000, *rng.integers(2**63, size=20)):
        assert "it reads 4 bytes" in failure("copy", 1, 64, (source, inner, int(shift)))
    assert "it writes 4 bytes" in failure("copy", 16, 64, (inner, np.ones(1024, np.int32), 0))
    assert not whole[:1000].any() and not whole[2000:].any()


def test_read_only_memory_stays_so():
    frozen = np.frombuffer(bytes(32), np.int32)
    assert "argument 0, which is read-only" in failure("copy", 1, 8, (frozen, ints(8), 0))
    assert ".text, which is read-only" in failure("vandal", 1, 1)


def test_lds_and_the_stack_have_ends():
    assert "of LDS, which has 512 bytes" in failure("reverse", 1, 200, (ints(200),), lds=400)
    assert "of its scratch memory" in failure("recurse", 1, 1, (ints(1), 1000))
    assert "scratch memory, which has 0 bytes" in failure("stackless", 1, 1)


def test_a_trap():
    data = ints(128)
    data[100] = -1
    assert "(s_trap 2), work-item 100 of workgroup 0: it traps" in failure("picky", 1, 128, (data,))


def test_control_stays_in_the_code():
    message = failure("jump", 1, 1, (None,))
    assert "(s_swappc_b64 " in message and "leaves the code, for the address 0x0" in message
    assert "(s_nop 0), work-item 0 of workgroup 0: control leaves" in failure("unending", 1, 1)


def test_what_cannot_run_is_refused_by_name():
    assert re.search(r"\(image_load .*does not run this instruction", failure("image", 1, 1))
    assert "it is no instruction" in failure("garbage", 1, 1)
    assert "it uses v200, which the kernel's descriptor does not grant" in failure("greedy", 1, 1)


def test_a_run_always_ends(monkeypatch):
    assert "it is deadlocked" in failure("lonely", 1, 64)
    assert re.search("loops for ever.*at a barrier.*: 1$", failure("stubborn", 1, 64))
    assert "limit of 500 steps" in failure("forever", 1, 64, max_steps=500)
    monkeypatch.setattr(scheduler, "MOST_STEPS_OF_A_WAVE", 700)
    assert "its wave has run 700 steps" in failure("forever", 2, 64)
    assert "limit of 900 steps" in failure("forever", 1, 1, max_steps=900)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((1, 1, (ints(1),)), {}, "takes 3 arguments (pointer, pointer, 8 bytes), and was given 1"),
        ((1, 1, ints(3)), {}, "args is a tuple"),
        ((1, 1, (ints(1), 5, 0)), {}, "argument 1 is a pointer"),
        ((1, 1, (ints(1), ints(4)[::2], 0)), {}, "argument 1 is not contiguous"),
        ((1, 1, (ints(1), np.array([None]), 0)), {}, "an array of object"),
        ((1, 1, (ints(1), ints(1), np.int32(0))), {}, "takes 8 bytes, and was given a value of 4"),
        ((1, 1, (ints(1), ints(1), 2**64)), {}, "was given the number"),
        ((1, 1, (ints(1), ints(1), "0")), {}, "argument 2 is a str"),
        ((1, 1, (ints(1), ints(1), (1, 2))), {}, "nothing says what size argument 2[0] has"),
        ((0, 1, ()), {}, "grid takes whole numbers from 1 on"),
        ((1, (1, 1, 1, 1), ()), {}, "block has one to three sizes"),
        ((1, 2000, ()), {}, "more than the 1,024 that it allows"),
        ((2**32, 1, ()), {}, "more than a GPU can launch"),
        ((1, 1, (None, None, 0)), {"lds": 1 << 20}, "bytes of LDS are more than the 65,536"),
        ((1, 1, ()), {"loads": "never"}, "loads is early or late"),
        ((1, 1, ()), {"variables": {"weight": 1}}, "no variable weight; the object has "),
        ((1, 1, ()), {"variables": {"weights": ints(5)}}, "has 16 bytes, and was given 20"),
    ],
)
def test_a_launch_that_does_not_fit(arguments, options, words):
    assert words in failure("copy", *arguments, **options)


def test_a_call_that_does_not_fit():
    assert "it is no kernel" in failure("depth", 1, 1)
    for registers, words in (
        ({"x0": 1}, "'x0' is not a register"),
        ({"v0": [1, 2]}, "a number for each of 64 lanes"),
        ({"s105": np.int64(1)}, "do not fit"),
        ({"v0": 1000}, "lane 0: it writes 4 bytes at offset"),
    ):
        with pytest.raises(gfxflow.RunError, match=words):
            compiled().function("depth").call(**registers)
