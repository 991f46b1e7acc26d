"""Grids, arguments, variables, the order of waves, and the profile."""

import numpy as np
import pytest

import gfxflow
from gfxflow.emulate.execution.waves import Order
from gfxflow.emulate.launch import kernels as launching
from gfxflow.emulate.launch.runs import Conditions
from tests.emulate.launches import compiled
from tests.programs import svg_texts


def kernel(name, target="gfx942"):
    return compiled(target).function(name)


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1201"])
def test_each_work_item_knows_its_place(target):
    out = np.zeros((4, 9, 10), np.uint32)
    kernel("places", target).run((2, 3, 2), (5, 3, 2), (out,))
    z, y, x = np.indices(out.shape)
    assert (out == x | y << 8 | z << 16).all()


def test_arguments_of_every_kind():
    out = np.zeros(9)
    struct = (np.int8(-3), np.float64(0.25), np.array([77], np.int32), np.int16(-9))
    kernel("values").run(1, 1, (out, b"\x05", -(2**40), 1.5, np.float64(2.5), struct, None))
    assert out.tolist() == [5, -(2**40), 1.5, 2.5, -3, 0.25, 77, -9, 1]


def test_an_array_that_is_passed_twice_has_one_address():
    out, a = np.zeros(1, np.int32), np.zeros(4, np.int32)
    for other, wanted in ((a, 1), (a.copy(), 0)):
        kernel("same").run(1, 1, (out, a, other))
        assert out[0] == wanted


def test_variables_are_set_and_read_back_and_a_run_starts_afresh():
    for _ in range(2):
        total = np.array([1000])
        kernel("weigh").run(2, 8, variables={"counters::total": total})
        assert total[0] == 1000 + 4 * (1 + 2 + 3 + 4)
    variables = {"counters::total": total, "weights": np.array([0, 0, 0, -260], np.int32)}
    kernel("weigh").run(2, 8, variables=variables)
    assert total[0] == 0


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_a_barrier_holds_in_every_order(target):
    function = kernel("reverse", target)
    (descriptor,) = [k for k in function._owner._image.kernels if k.name == "reverse"]
    for order in Order:
        data = np.arange(600, dtype=np.int32)
        launch = launching.Launch((3, 1, 1), (200, 1, 1), (data,), lds=800)
        conditions = Conditions(order=order, fill=0xA5)
        launching.KernelRun(function._owner._program, descriptor, launch, conditions, "").run()
        assert (data.reshape(3, 200)[:, ::-1].ravel() == np.arange(600)).all()


def test_batches_change_nothing(monkeypatch):
    def outcome():
        steps = np.zeros(1000, np.uint32)
        return kernel("collatz").run(10, 100, (steps,)).profile.to_dict(), steps.tolist()

    whole = outcome()
    monkeypatch.setattr(launching, "_BATCH_LANES", 384)
    assert outcome() == whole
    assert whole[1][26] == 111  # from 27


def test_atomics_take_turns():
    counter, out = np.zeros(1, np.int32), np.zeros(300, np.int32)
    kernel("tickets").run(3, 100, (counter, out))
    assert counter[0] == 300 and sorted(out) == list(range(300))


def test_a_spinning_wave_lets_the_others_run():
    out = np.zeros(1, np.int32)
    kernel("spin").run(2, 64, (np.zeros(1, np.int32), out))
    assert out[0] == 1


def test_the_profile_counts_waves_and_lanes():
    run = kernel("copy").run(3, 80, (np.zeros(240, np.int32), np.zeros(240, np.int32), 0))
    profile, listed = run.profile, kernel("copy").instructions()
    assert profile.address.tolist() == listed.address.tolist()
    assert profile.text.tolist() == listed.text.tolist()
    assert set(profile.executions) == {6} and set(profile.active_lanes) == {40}
    assert run.steps == 6 * len(listed)


def test_the_profile_shades_the_graph_and_the_explorer():
    run = kernel("collatz").run(1, 27, (np.zeros(27, np.uint32),))
    assert run.profile.executions.max() == 111
    assert any(text.startswith("111 runs") for text in svg_texts(run.cfg().draw().svg))
    explorer = run.explore()
    (shading,) = [each for each in explorer._facts["shadings"] if each["name"] == explorer.shade]
    assert "111" in [label for label, *_ in shading["tints"]]
    assert "111" in run._repr_html_()


@pytest.mark.parametrize("target", ["gfx900", "gfx942", "gfx1201"])
def test_a_function_is_called_on_one_wave(target):
    lanes = 32 if target == "gfx1201" else 64
    after = kernel("depth", target).call(v0=[n % 5 for n in range(lanes)], s40=7)
    assert after["v0"].tolist() == [(0, 1, 3, 6, 10)[n % 5] for n in range(lanes)]
    assert (after.s40, after.s32, after["exec"]) == (7, 0, 2**lanes - 1)

    table = np.arange(lanes, dtype=np.float32)
    after = kernel("scaled", target).call(v0=(table,), v2=range(lanes), v3=np.float64(0.5))
    assert (after["v[0:1]"].view(np.float64) == table / 2).all()


def test_a_jump_into_an_instruction_runs_what_lies_there():
    ends = "0xbe850087"  # s_mov_b32 s5, 7
    snippet = gfxflow.assemble(f"s_branch 1\ns_mov_b32 s4, {ends}\ns_endpgm", "gfx942")
    after = snippet.function("snippet").call()
    assert (after.s4, after.s5) == (0, 7)


def test_a_whole_number_is_a_float_where_the_name_says_so(tour):
    x, y = np.ones((2, 4), np.float32)
    tour.function("saxpy").run(1, 64, (2, x, y, 4, 64))
    assert y.tolist() == [3] * 4
