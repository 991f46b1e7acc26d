"""Compare gfxflow's view of kernel descriptors and occupancy with LLVM 22's.

`python -m tools.kernel_oracles` needs llvm-objdump 22; the assembler and the compiler are
ziglang's. `--write` stores which bit flips LLVM rejects, for `make test`.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.harness import objdump
from gfxflow.binary.assembler import TRIPLE, assemble, zig
from gfxflow.binary.elf.image import Image
from gfxflow.binary.records import align_up
from gfxflow.checks.consistency import check_descriptors
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.resources import resources
from gfxflow.errors import Error
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import LLVM_PROCESSORS, PROCESSORS

VECTORS = Path(__file__).resolve().parents[1] / "tests" / "checks" / "rejected_flips.json"
FLIP_TARGETS = ("gfx803", "gfx906", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250")
FLIPS = (*range(128), *range(192, 512))
MISSED_BY_LLVM = {"gfx803": [458]}  # wave32 is reserved before gfx10; it checks gfx9 alone
TARGETS = LLVM_PROCESSORS

# Every directive of LLVM 22's assembler, with the largest value to try.
_DIRECTIVES = {
    **dict.fromkeys(("group_segment_fixed_size", "private_segment_fixed_size"), 2**32 - 1),
    **dict.fromkeys(map("float_{}".format, ("round_mode_32", "round_mode_16_64")), 3),
    **dict.fromkeys(map("float_{}".format, ("denorm_mode_32", "denorm_mode_16_64")), 3),
    "kernarg_size": 2**20,
    "system_vgpr_workitem_id": 3,
    "shared_vgpr_count": 1,
    "user_sgpr_kernarg_preload_length": 3,
    "user_sgpr_kernarg_preload_offset": 9,
    "inst_pref_size": 63,
    "named_barrier_count": 7,
    "user_sgpr_count": 31,
    **dict.fromkeys(
        re.findall(
            r"\w+",
            """user_sgpr_private_segment_buffer user_sgpr_dispatch_ptr user_sgpr_queue_ptr
            user_sgpr_kernarg_segment_ptr user_sgpr_dispatch_id user_sgpr_flat_scratch_init
            user_sgpr_private_segment_size wavefront_size32 uses_dynamic_stack
            enable_private_segment system_sgpr_private_segment_wavefront_offset
            system_sgpr_workgroup_id_x system_sgpr_workgroup_id_y system_sgpr_workgroup_id_z
            system_sgpr_workgroup_info reserve_vcc reserve_flat_scratch dx10_clamp ieee_mode
            fp16_overflow tg_split workgroup_processor_mode memory_ordered forward_progress
            round_robin_scheduling exception_fp_ieee_invalid_op exception_fp_denorm_src
            exception_fp_ieee_div_zero exception_fp_ieee_overflow exception_fp_ieee_underflow
            exception_fp_ieee_inexact exception_int_div_zero""",
        ),
        1,
    ),
}


def descriptors(image: Image) -> dict[str, KernelDescriptor]:
    return {kernel.name: KernelDescriptor(kernel) for kernel in image.kernels}


def _block(name: str, values: dict[str, int]) -> str:
    lines = "".join(f".amdhsa_{key} {value}\n" for key, value in values.items())
    return f".amdhsa_kernel {name}\n{lines}.end_amdhsa_kernel\n"


def _required(target: str) -> dict[str, int]:
    unified = target.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4"))
    return {"next_free_vgpr": 8, "next_free_sgpr": 8, **({"accum_offset": 4} if unified else {})}


def _most_sgprs(target: str) -> int:
    return 102 if TargetId(target).isa_version >= (9,) or target == "gfx803" else 90


def _kernels(blocks: dict[str, str]) -> str:
    labels = "".join(f"{name}:\n" for name in blocks)
    return f".text\n.p2align 8\n{labels}s_endpgm\n.rodata\n.p2align 6\n{''.join(blocks.values())}"


def flipped(target: str) -> Image:
    """An object whose kernel `kN` has bit N of a plain descriptor flipped."""
    blocks = {f"k{bit}": _block(f"k{bit}", _required(target)) for bit in FLIPS}
    image = Image(assemble(_kernels(blocks), target), target)
    data, section = bytearray(image.data), image.elf.named(".rodata")
    for kernel in image.kernels:
        byte, bit = divmod(int(kernel.name[1:]), 8)
        data[section.sh_offset + kernel.descriptor_address - section.sh_addr + byte] ^= 1 << bit
    return Image(data, target)


def rejected_by_llvm(image: Image) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "flipped")).write_bytes(image.data)
        text = subprocess.check_output([objdump(), "-D", "-j", ".rodata", path], text=True)
    return sorted(map(int, re.findall(r"error decoding k(\d+)\.kd", text)))


def named_by_gfxflow(image: Image, severities: tuple[str, ...] = ("error", "note")) -> list[int]:
    """The flips that get a reserved-bits finding whose range holds the bit."""
    return sorted(
        int(name[1:])
        for name, descriptor in descriptors(image).items()
        for finding in check_descriptors(image, [descriptor])
        if finding.code == "reserved-bits"
        and finding.severity in severities
        and finding.bits[1] <= int(name[1:]) <= finding.bits[0]
    )


def _accepted_directives(target: str) -> dict[str, int]:
    """The directives that the assembler has for a target. It stops at the first that it lacks."""
    accepted = dict(_DIRECTIVES)
    while True:
        try:
            values = dict.fromkeys(accepted, 0) | _required(target)
            assemble(_block("k", values), target, link=False)
        except Error as error:
            del accepted[re.findall(r": \.amdhsa_(\w+) 0", str(error))[0]]
        else:
            return accepted


def changed_by_round_trip(target: str, count: int) -> list[str]:
    """Assemble random directives, and return those of gfxflow that give other bytes."""
    rng, accepted, blocks = random.Random(target), _accepted_directives(target), {}
    for n in range(count):
        values = {key: rng.randint(0, most) for key, most in accepted.items() if rng.random() < 0.8}
        values |= _required(target)
        banked = target.startswith("gfx125") and values.get("wavefront_size32", 1)
        most_vgprs = 512 if "accum_offset" in values else 1024 if banked else 256
        values["next_free_vgpr"] = rng.randint(1, most_vgprs)
        values["next_free_sgpr"] = rng.randint(0, _most_sgprs(target))
        values["kernarg_size"] = values.get("kernarg_size", 0) + 64
        if "accum_offset" in values:
            values["accum_offset"] = 4 * rng.randint(
                1, min(64, (values["next_free_vgpr"] + 3) // 4)
            )
        if "user_sgpr_count" in values:
            values["user_sgpr_count"] = rng.randint(18, 31)
        if values.get("wavefront_size32", 1) or values["next_free_vgpr"] > 200:
            values.pop("shared_vgpr_count", None)
        blocks[f"k{n}"] = _block(f"k{n}", values)
    first = descriptors(Image(assemble(_kernels(blocks), target), target))
    ours = {name: first[name].directives() for name in blocks}
    second = descriptors(Image(assemble(_kernels(ours), target), target))
    return [ours[n] for n in blocks if first[n].data != second[n].data]


def _modes(target: str) -> list[list[str]]:
    version = TargetId(target).isa_version
    if not (10,) <= version < (12, 5):
        return [[]]
    return [
        [*wave, *unit] for wave, unit in product(([], ["-mwavefrontsize64"]), ([], ["-mcumode"]))
    ]


def _sweep_kernel(n: int, target: str, rng: random.Random) -> str:
    """A kernel in LLVM IR. Each resource is often small, so that each in turn is the limit."""
    size = rng.choice((32, 64, 96, 128, 192, 256, 320, 448, 512, 640, 768, 960, 1024))
    vgprs = rng.randint(1, rng.choice((24, 64, 256)))
    clobbers = [f"v{vgprs - 1}", f"s{rng.randint(0, rng.choice((30, _most_sgprs(target) - 1)))}"]
    if (traits := PROCESSORS[target].traits).agprs:
        clobbers += [f"a{rng.randrange(256)}"] * (rng.random() < 0.3)
    most = traits.lds_per_workgroup
    lds = rng.choice(
        (0, 0, rng.randint(1, most // 8), rng.randint(1, most), most // rng.randint(1, 40))
    )
    lds = align_up(lds, traits.lds_block)  # clang 22 does not round it up, as the hardware does
    exact = rng.random() < 0.4
    attributes = f'"amdgpu-flat-work-group-size"="{size if exact else 1},{size}"'
    attributes += f' "amdgpu-waves-per-eu"="1,{rng.randint(4, 8)}"' * (
        size <= 64 and rng.random() < 0.5
    )
    attributes += f" !reqd_work_group_size !{{i32 {size}, i32 1, i32 1}}" * exact
    use = f'call void asm sideeffect "", "v"(ptr addrspace(3) @lds{n})' if lds else ""
    return f"""
@lds{n} = internal addrspace(3) global [{lds} x i8] poison
define amdgpu_kernel void @k{n}() {attributes} {{
  call void asm sideeffect "", "{",".join(f"~{{{name}}}" for name in clobbers)}"()
  {use}
  ret void
}}"""


def occupancies(target: str, count: int) -> Iterator[tuple[int, int, KernelDescriptor]]:
    """For random kernels in each mode of a target: clang's occupancy, and gfxflow's."""
    rng = random.Random(target)
    for flags in _modes(target):
        with tempfile.TemporaryDirectory() as folder:
            text = "".join(_sweep_kernel(n, target, rng) for n in range(count))
            Path(folder, "k.ll").write_text(text)
            command = [zig(), "clang", "-target", TRIPLE, f"-mcpu={target}", *flags, "-nogpulib"]
            command += ["-O1", "-w", "-Xclang", "-disable-llvm-passes", "k.ll", "-o", "-"]
            listing = subprocess.check_output([*command, "-S"], cwd=folder, text=True)
            compiled = subprocess.check_output([*command, "-c"], cwd=folder)
        found = descriptors(Image(compiled, target))
        sizes = [int(least) for least in re.findall(r'work-group-size"="(\d+),', text)]
        for n, waves in enumerate(re.findall(r"; Occupancy: (\d+)", listing)):
            ours, size = resources(found[f"k{n}"]).occupancy, sizes[n]
            # clang gives a figure even where that many waves on each SIMD make no workgroup.
            simds = 2 if "-mcumode" in flags and PROCESSORS[target].traits.paired_units else 4
            fits = int(waves) * simds * found[f"k{n}"].wave_size >= size
            yield int(waves) * fits, ours, found[f"k{n}"]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.kernel_oracles", description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"update {VECTORS.name}")
    options = parser.parse_args(arguments)
    images = {target: flipped(target) for target in FLIP_TARGETS}
    rejected = {target: rejected_by_llvm(image) for target, image in images.items()}
    masks = {target: f"{sum(1 << bit for bit in bits):0128x}" for target, bits in rejected.items()}
    if options.write:
        VECTORS.write_text(json.dumps(masks, indent=1) + "\n")
    faults = [] if json.loads(VECTORS.read_text()) == masks else [f"{VECTORS.name} is stale"]
    for target, image in images.items():
        expected = {*rejected[target], *MISSED_BY_LLVM.get(target, ())}
        if odd := expected ^ set(named_by_gfxflow(image)):
            faults.append(f"{target}: the verdict differs from LLVM's on flips {sorted(odd)}")
    print(f"bit flips: {len(images) * len(FLIPS)}, LLVM rejects {sum(map(len, rejected.values()))}")

    for target in TARGETS:
        faults += [f"{target}: no round trip:\n{b}" for b in changed_by_round_trip(target, 60)[:1]]
    print(f"directives: {60 * len(TARGETS)} descriptors on {len(TARGETS)} targets")

    results = [(target, *row) for target in TARGETS for row in occupancies(target, 60)]
    faults += [
        f"{target}: clang's occupancy is {theirs} for {resources(descriptor)}"
        for target, theirs, ours, descriptor in results
        if theirs != ours
    ]
    print(f"occupancy: {len(results)} kernels on {len(TARGETS)} targets")
    print(*faults, f"{len(faults)} differences", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
