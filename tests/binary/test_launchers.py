import random
from contextlib import suppress
from functools import cache

import pytest

import gfxflow
from gfxflow.binary.host.launchers import find_launchers
from tests.binary import builders as b
from tests.binary.test_bad_input import mutated, patched
from tools.corpus import package_path

SOURCE = """
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" {
int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int hipFuncGetAttributes(void *, const void *);
__global__ void fill(int *p) {}
__global__ void scale(int *p) {}
__global__ void idle() {}
void run_fill(int *p) { fill<<<1, 64>>>(p); }
void run_both(int *p) { fill<<<2, 64>>>(p); scale<<<1, 64>>>(p); }
int inspect(void *out) { return hipFuncGetAttributes(out, (const void *)scale) + 1; }
}
"""
RUNTIME = "__hipRegisterFunction __hipRegisterFatBinary __hipUnregisterFatBinary atexit memcpy"
RUNTIME += (
    " __hipPushCallConfiguration __hipPopCallConfiguration hipLaunchKernel hipFuncGetAttributes"
)


@cache
def host(flags, link):
    runtime = "".join(f".globl {n}\n.type {n},@function\n{n}: ret\n" for n in RUNTIME.split())
    return b.run_zig(
        {"a.hip": SOURCE, "fat": b.bundle({"gfx900": b.code_object()}), "runtime.s": runtime},
        "clang -target x86_64-linux-gnu -c runtime.s",
        "ld.lld -shared runtime.o -o runtime.so",
        "clang -target x86_64-linux-gnu -x hip --offload-host-only -nogpuinc -nogpulib -w"
        f" -fhip-new-launch-api -Xclang -fcuda-include-gpubinary -Xclang fat {flags} -c a.hip",
        f"ld.lld --eh-frame-hdr {link} a.o runtime.so -o out",
    )


@pytest.mark.parametrize(
    ("flags", "link"),
    [
        ("-O2 -fPIC", "-shared"),
        ("-O0 -fPIC", "-shared"),
        ("-O2 -fPIC -fno-inline -fno-plt", "-shared --strip-all"),
        ("-O2 -fPIC -fcf-protection", "-shared -z force-ibt -Bsymbolic --pack-dyn-relocs=relr"),
        ("-O2 -fPIE", "-pie -e inspect"),
        ("-O2 -fno-pic", "-e inspect"),
        ("-O0 -fno-pic", "-e inspect"),
    ],
)
def test_clangs_launches_are_found(flags, link):
    table = gfxflow.open(host(flags, link)).launchers()
    assert table[["kernel", "use", "function"]].values.tolist() == [
        ["fill", "launch", "run_fill"],
        ["fill", "launch", "run_both"],
        ["fill", "stub", "__device_stub__fill"],
        ["scale", "launch", "run_both"],
        ["scale", "reference", "inspect"],
        ["scale", "stub", "__device_stub__scale"],
        ["idle", "stub", "__device_stub__idle"],
    ]


def test_a_stripped_host_has_its_functions_from_the_unwind_index():
    named = gfxflow.open(host("-O2 -fPIE", "-pie -e inspect")).launchers()
    bare = gfxflow.open(host("-O2 -fPIE", "-pie -e inspect --strip-all")).launchers()
    assert list(bare.function) == [f"sub_{address:x}" for address in named.address]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: patched(host("-O2 -fPIC", "-shared"), 18, b"\xb7"), "not supported for .*AArch64"),
        (
            lambda: b.host({".hip_fat": b.bundle({"gfx900": b.code_object()})}, "dll"),
            "not supported",
        ),
        (b.code_object, "here is none"),
    ],
)
def test_other_hosts_are_refused(make, message):
    with pytest.raises(gfxflow.UnsupportedError, match=f"^<bytes>: .*{message}"):
        gfxflow.open(make()).launchers()


def test_fuzzed_hosts():
    rng, answered = random.Random(0), 0
    for _ in range(250):
        with suppress(gfxflow.Error):
            answered += bool(find_launchers(mutated(host("-O2 -fPIC", "-shared"), rng)))
    assert answered > 100


def test_the_kernels_of_jax_linalg():
    if (wheel := package_path("jax")) is None:
        pytest.skip("needs `make corpus`")
    binary = gfxflow.open(f"{wheel}::jax_rocm10_plugin/_linalg.so")
    launches = binary.launchers().query("use == 'launch'")
    assert sorted(launches.kernel) == sorted(binary[0].kernels().name)
    assert len(launches) == 7
    assert launches.function_demangled.str.startswith("jax::hip::Launch").all()
