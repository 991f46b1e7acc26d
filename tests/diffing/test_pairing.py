"""Functions and files that have other names in the second build."""

import subprocess

import pytest

import gfxflow
from gfxflow.binary.assembler import zig
from gfxflow.diffing.names import stable_names
from tests.binary.builders import bundle, zipped
from tests.corpus.builds import built, tree, variant

PROGRAM = """
namespace lib { inline namespace VERSION {
  struct box { int value; };
  __attribute__((device)) int bias = 1;
  __attribute__((device, noinline)) int twice(int x) { return 2 * x + bias; }
  template <class T> __attribute__((global)) void fill(T *p) { p->value = twice(p->value); }
  template __attribute__((global)) void fill<box>(box *);
}}
static __attribute__((device)) int counter;
int *host() { return &counter; }
static __attribute__((global, used)) void own(int *p) { *p = counter++; }
"""


@pytest.fixture
def hip(tmp_path):
    def build(version, unit):
        flags = (
            "-x hip -target x86_64-linux-gnu --cuda-device-only --no-gpu-bundle-output -nogpulib"
        )
        flags += f" -nogpuinc -fgpu-rdc --offload-arch=gfx942 -O2 -cuid={unit} -DVERSION={version}"
        (tmp_path / "a.hip").write_text(PROGRAM)
        steps = [f"{flags} -S -emit-llvm a.hip", "-target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib"]
        for step in (f"{steps[0]} -o a.ll", f"{steps[1]} -O2 -S a.ll -o a.s"):
            subprocess.run([zig(), "clang", *step.split()], cwd=tmp_path, check=True)
        return gfxflow.load(tmp_path / "a.s")

    return build


def test_functions_are_paired_across_a_unit_id_and_an_inline_namespace(hip):
    first = hip("LIB_100_NS", "one")
    diff = gfxflow.diff(first, hip("LIB_100_NS", "two"))
    (old,) = diff.functions.name_before.dropna()
    assert ".intern." in old and diff.function(old).name != old
    assert diff.verdict == "identical"

    diff = gfxflow.diff(first, hip("LIB_20000_NS", "one"))
    assert list(diff.functions.status) == ["identical"] * 3
    assert diff.verdict == "changed"
    assert diff.notes == (
        "Data differs: lib::LIB_100_NS::bias, lib::LIB_20000_NS::bias.",
        "The version in the name of 2 functions changed.",
    )
    assert "changed" not in set(diff.function("fill").instructions().change)
    assert "clang version" in diff.builds.compilers[1][0]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("_Z1fNSt3__17complexIfEE", "_Z1fSt7complexIfE", True),
        ("_ZN4sycl3_V11fEv", "_ZN4sycl3_V21fEv", True),
        ("_Z1fB8ne180100v", "_Z1fB8ne190000v", True),
        ("__omp_offloading_10302_8a1f_main_l12", "__omp_offloading_fd00_77_main_l12", True),
        ("__omp_offloading_10302_8a1f_main_l12", "__omp_offloading_fd00_77_main_l13", False),
        ("_ZN6gfx9421fEv", "_ZN6gfx9501fEv", False),
        ("_Z1fILi1EEvv", "_Z1fILi2EEvv", False),
        ("gemm_v1", "gemm_v2", False),
    ],
)
def test_only_versions_and_unit_ids_are_dropped_from_names(old, new, same):
    names = stable_names([old, new])
    assert (names[old] == names[new]) == same


A, B, OTHER = (("proven", "k"), ("assumed", "k"), ("proven", "other"))


@pytest.fixture
def folders(tmp_path):
    def make(*builds):
        return [
            tree(tmp_path / str(n), {name: variant(built(*kind), n) for name, kind in held.items()})
            for n, held in enumerate(builds)
        ]

    return make


def test_two_caches_of_the_same_kernels_are_identical(folders):
    before = {"AAA/k.hsaco": A, "BBB/k.hsaco": B, "CCC/other.hsaco": OTHER}
    after = {"DDD/other.hsaco": OTHER, "EEE/k.hsaco": B, "FFF/k.hsaco": A}
    diff = gfxflow.diff(*folders(before, after))
    assert diff.verdict == "identical"
    sources = zip(diff.functions.source_before, diff.functions.source, strict=True)
    found = {tuple(path.split("/")[-2] for path in pair) for pair in sources}
    assert found == {("AAA", "FFF"), ("BBB", "EEE"), ("CCC", "DDD")}


def test_files_that_swap_their_builds_of_a_kernel_have_changed(folders):
    before = {"old/small/k.co": A, "old/large/k.co": B}
    diff = gfxflow.diff(*folders(before, {"new/small/k.co": B, "new/large/k.co": A}))
    kernels = diff.functions.query("name == 'k'")
    assert list(kernels.status) == ["changed"] * 2
    assert [s.split("/")[-2] for s in kernels.source] == [
        s.split("/")[-2] for s in kernels.source_before
    ]


def test_the_bundles_of_one_library_keep_their_order():
    def wheel(top, *units):
        library = b"".join(bundle({"gfx900": built(*unit)}) for unit in units)
        return zipped({f"{top}/lib.so": library})

    assert gfxflow.diff(wheel("p7", A, OTHER), wheel("p10", A, OTHER)).verdict == "identical"
    assert gfxflow.diff(wheel("p7", A, OTHER), wheel("p10", OTHER, A)).verdict == "reordered"
