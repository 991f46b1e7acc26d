import json
import re

import numpy as np
import pytest

import gfxflow
from tests.emulate.compiling import code_object

HEAD = """
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void k
#define EXPORTED __attribute__((visibility("protected")))
#define ID (__builtin_amdgcn_workgroup_id_x() * 128 + __builtin_amdgcn_workitem_id_x())
"""
SUM = """KERNEL(const unsigned *in, unsigned *out, int n) {
    unsigned sum = 0;
    for (int i = CHANGE; i < n; i++) sum += in[ID * n + i];
    out[ID] = sum;
}"""
HORNER = """KERNEL(const float *in, float *out, int n) {
    float x = in[ID], y = 1;
    for (int i = 0; i < n % 9; i++) y = CHANGE;
    out[ID] = y;
}"""


def built(source, change, *flags, target="gfx942"):
    return code_object(HEAD + source.replace("CHANGE", change), target, 64, flags or ["-O2"])


def judged(source, before, after):
    return gfxflow.diff(built(source, before), built(source, after), run=True).function("k")


def test_a_difference_comes_with_inputs_that_replay_and_with_its_stores():
    assert gfxflow.diff(built(SUM, "0"), built(SUM, "1")).function("k").status == "changed"
    found = judged(SUM, "0", "1")
    example = found.counterexample
    assert found.status == "different"
    index = int(re.fullmatch(r"arg1\[(\d+)\]", example.result)[1])
    for function, value, store in zip(
        (found.before, found.after), example.values, example.stores, strict=True
    ):
        launch = example.launch()
        function.run(**launch)
        assert launch["args"][1][index] == value
        assert launch["args"][2] == example.inputs["arg2"]
        texts = function.instructions().set_index("address").text
        assert texts[int(store.split()[0], 16)].startswith("global_store_dword")
        assert store.endswith(f"in work-item {index}")
    assert example.values[0] != example.values[1]


def test_agreement_proves_nothing_and_says_how_much_ran():
    row = gfxflow.diff(built(SUM, "0", "-O0"), built(SUM, "0"), run=True).functions.iloc[0]
    assert (row.status, row.runs, row.reached) == ("changed", 6, pytest.approx(0.9, abs=0.11))
    assert "6 runs agree" in row.reason


def test_blocks_that_no_run_reaches_are_counted():
    source = "KERNEL(int *out, int n) { if (n == 123456) for (; n; n /= 3) out[n] = CHANGE; }"
    row = gfxflow.diff(built(source, "1"), built(source, "2"), run=True).functions.iloc[0]
    assert row.status == "changed"
    assert 0 < row.reached < 0.7


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("y * x + 0.3f", "y * x + 0.31f", "different"),
        ("y * x + 0.3f", "y * x + 0.30001f", "changed"),
        ("y / x", "y * __builtin_amdgcn_rcpf(x)", "changed"),
        # All that is left is the error of a product, which one build rounds and one does not.
        ("__builtin_fmaf(x, x, -(x * x))", "({ volatile float p = x * x; p - p; })", "changed"),
    ],
)
def test_floats_differ_only_past_the_tolerance(before, after, status):
    found = judged(HORNER, before, after)
    assert found.status == status
    assert status == "different" or "runs agree" in found.reason


@pytest.mark.parametrize(
    ("statement", "before", "after", "words"),
    [
        ("out[0] = ID + CHANGE", "1", "2", "race"),
        ("out[ID] = out[ID + 1] + CHANGE", "1", "2", "race"),
        (
            "out[ID + 1] = __atomic_fetch_add(out, CHANGE, 0)",
            "1",
            "1 + 0 * *(volatile int *)&n",
            "agree",
        ),
        ("__atomic_exchange_n(out, CHANGE, 0)", "ID", "255 - ID", "order of waves"),
        ("volatile int a[9]; out[ID] = a[ID % 9] + CHANGE", "1", "2", "nothing has set"),
        ("out[ID] = __builtin_readcyclecounter() + CHANGE", "1", "2", "nothing has set"),
        ("out[ID + CHANGE] = 1", "0", "(1l << 40)", "stops in the second build"),
        ("out[ID] = 1; CHANGE", "", "__builtin_trap()", "it traps"),
        ("static int a[9]; ((int **)out)[ID] = a; CHANGE", "", '__asm__(".p2align 13")', "agree"),
    ],
)
def test_what_is_never_a_difference(statement, before, after, words):
    source = f"KERNEL(int *out, int n) {{ for (volatile int i = 0; !i; i++) {{ {statement}; }} }}"
    found = judged(source, before, after)
    assert (found.status, words in found.reason) == ("changed", True), found.reason


def test_a_barrier_orders_accesses():
    source = """KERNEL(int *out, int n) {
        out[ID] = n; __builtin_amdgcn_s_barrier(); __builtin_amdgcn_fence(5, "workgroup");
        out[ID + 256] = out[ID ^ 64] + CHANGE; }"""
    assert judged(source, "1", "2").status == "different"


def test_pointers_are_found_in_a_struct_and_buffers_grow():
    source = """struct Job { long n; const int *in; long stride; int *out; };
    KERNEL(struct Job job) {
        for (long i = 0; i < job.n; i++)
            job.out[ID * 300 + i] = job.in[i * job.stride] + CHANGE; }"""
    example = judged(source, "1", "2").counterexample
    assert example.result == "arg0+24[0]"
    ((_, given, _, out),) = example.launch()["args"]
    assert isinstance(given, np.ndarray)
    assert out.nbytes >= 255 * 1200


def test_a_device_function_is_called():
    source = """EXPORTED unsigned k(unsigned a, unsigned b) {
        while (a) b += a & CHANGE, a >>= 1;
        return b; }"""
    found = judged(source, "1", "3")
    lane = int(found.counterexample.result.removeprefix("v0 in lane "))
    results = [
        f.call(**found.counterexample.launch()).v0[lane] for f in (found.before, found.after)
    ]
    assert tuple(results) == found.counterexample.values


def test_builds_that_take_other_arguments_are_not_run():
    source = "KERNEL(int *out, CHANGE n) { while (n--) out[n * 256 + ID] = 1; }"
    assert "the arguments differ" in judged(source, "int", "long").reason


def test_the_command_gates_on_a_run(run, tmp_path):
    paths = tmp_path / "a.co", tmp_path / "b.co"
    for path, change in zip(paths, "01", strict=True):
        built(SUM, change).save(path)
    assert run("diff", *paths, "--fail-on", "different").status == 0
    outcome = run("diff", *paths, "--run", "--fail-on", "different")
    assert outcome.status == 1
    assert re.search(r"After, it is stored at 0x\w+ \(global_store_dword", outcome.out)
    (row,) = json.loads(run("diff", *paths, "--run", "--json").out)
    assert row["counterexample"]["block"] == 128
