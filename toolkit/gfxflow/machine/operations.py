"""What kind of operation a name stands for, whatever its operands. The facts are the manuals'.

>>> facts = operation("flat_load_dword")
>>> str(facts.unit), str(facts.space), facts.loads, facts.counters
('vmem', 'flat', True, (<Counter.LOAD: 'load'>, <Counter.LDS: 'lds'>))
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cache
from typing import TypeVar

_T = TypeVar("_T")


class Unit(StrEnum):
    """Where an instruction goes. These are the categories of the instruction mix."""

    SALU = "salu"
    VALU = "valu"
    MATRIX = "matrix"
    SMEM = "smem"
    VMEM = "vmem"
    LDS = "lds"
    SCRATCH = "scratch"
    BRANCH = "branch"
    WAIT = "wait"
    OTHER = "other"


class Space(StrEnum):
    """The memory that an address refers to."""

    SCALAR = "scalar"  # global memory, through the scalar cache
    GLOBAL = "global"
    FLAT = "flat"  # global memory, LDS or scratch, by the address
    SCRATCH = "scratch"
    BUFFER = "buffer"  # what a resource describes, which may be the stack
    IMAGE = "image"
    LDS = "lds"


STACK_SPACES = (Space.SCRATCH, Space.BUFFER)
"""Those that may reach the stack without a flat address."""


class Counter(StrEnum):
    """What a wave can wait for, as gfx12 tells it apart. Earlier targets count several as one."""

    LOAD = "load"
    STORE = "store"
    SAMPLE = "sample"
    BVH = "bvh"
    EXPORT = "export"
    LDS = "lds"
    SCALAR = "scalar"
    ASYNC = "async"
    TENSOR = "tensor"
    TRANSLATION = "translation"


class Lanes(Enum):
    """Which lanes of a vector register an operation reads, or writes."""

    OWN = auto()  # each active lane its own
    ACTIVE = auto()  # other active lanes too
    ANY = auto()  # lanes that exec does not enable too


class Role(Enum):
    """The part that an operation plays in the code around it, where some analysis looks for it."""

    GET_PC = auto()
    READS_PC = auto()  # for the hardware's own use
    PREFETCH = auto()  # touches a cache, and does nothing else with its address
    SETS_MODE = (
        auto()
    )  # may change how later vector operands are read, or another hardware register
    INDEXED_MOVE = auto()
    BRANCH_IF_IDLE = auto()  # taken if exec is zero
    BRANCH_IF_ACTIVE = auto()
    BRANCH_ON_SCC = auto()
    WRITING_BRANCH = auto()
    RETURN_FROM_TRAP = auto()


@dataclass(frozen=True, slots=True)
class Operation:
    unit: Unit
    """That of a branch is for its caller to tell, by the instruction's ``control``."""
    space: Space | None
    loads: bool
    stores: bool
    """An atomic does both."""
    counters: tuple[Counter, ...]
    """Those that it is pending in. An atomic that returns nothing counts as a store instead."""
    reads_lanes: Lanes
    writes_lanes: Lanes
    role: Role | None

    @property
    def crosses_lanes(self) -> bool:
        return not (self.reads_lanes is self.writes_lanes is Lanes.OWN)


def _by_pattern(rows: dict[str, _T]) -> Callable[[str], _T | None]:
    """Return a lookup of the first row whose pattern fits the start of a name."""
    facts = {f"row{number}": fact for number, fact in enumerate(rows.values())}
    pattern = "|".join(f"(?P<{name}>{start})" for name, start in zip(facts, rows, strict=True))
    return lambda op: facts[found.lastgroup or ""] if (found := re.match(pattern, op)) else None


_MATRIX = "v_(mfma|smfmac|wmma|swmmac)"
_TRANSPOSING = r".*_tr\d*_"
_SCALAR_MEMORY = "s_(load|store|buffer_|scratch_|atomic|dcache|mem|prefetch|atc_|gl1_)"
_LDS_CROSSBAR = "ds_(swizzle|permute|bpermute|nop)"
_LDS_TO_QUADS = "l?ds_(direct|param)_load"

_unit = _by_pattern(
    {
        _MATRIX: Unit.MATRIX,
        "s_(wait|nop|delay_alu|barrier|sleep)|v_nop": Unit.WAIT,
        "v_": Unit.VALU,
        "scratch_": Unit.SCRATCH,
        "l?ds_": Unit.LDS,
        "(global|flat|t?buffer|image|tensor|cluster)_": Unit.VMEM,
        _SCALAR_MEMORY: Unit.SMEM,
        "s_(clause|sendmsg|setprio|trap|icache|inst_prefetch|set_vgpr_msb)": Unit.OTHER,
        "s_(set_inst_prefetch|ttrace|sethalt|code_end)": Unit.OTHER,
        "s_": Unit.SALU,
    }
)
_space = _by_pattern(
    {
        _LDS_CROSSBAR: None,
        "s_(load|store|buffer_|scratch_|atomic)": Space.SCALAR,
        "(global|tensor|cluster)_": Space.GLOBAL,
        "flat_": Space.FLAT,
        "scratch_": Space.SCRATCH,
        "t?buffer_": Space.BUFFER,
        "image_": Space.IMAGE,
        "l?ds_": Space.LDS,
    }
)
_direction = _by_pattern(
    {
        r".*(prefetch|_inv|_wb)": (False, False),
        r".*atomic|.*_rtn|ds_(append|consume|ordered)": (True, True),
        r".*_(load|read)|image_(sample|gather|get|bvh|msaa)": (True, False),
        r".*_store|ds_": (False, True),
    }
)
_own_counter = _by_pattern(
    {
        "tensor_": Counter.TENSOR,
        "global_inv": Counter.LOAD,
        "global_wb|buffer_wbl2": Counter.STORE,
        r"(global|cluster)_\w*async|ds_atomic_async": Counter.ASYNC,
        "image_(sample|gather|get_lod|msaa)": Counter.SAMPLE,
        "image_bvh": Counter.BVH,
        f"exp|{_LDS_TO_QUADS}": Counter.EXPORT,
        "ds_": Counter.LDS,
        f"{_SCALAR_MEMORY}|s_sendmsg": Counter.SCALAR,
    }
)
_reads_lanes = _by_pattern(
    {
        f"{_MATRIX}|v_(readlane|permlane|interp_p)|ds_bpermute_fi|{_TRANSPOSING}": Lanes.ANY,
        f"v_readfirstlane|{_LDS_CROSSBAR}": Lanes.ACTIVE,
    }
)
_writes_lanes = _by_pattern({f"{_MATRIX}|v_writelane|{_LDS_TO_QUADS}|{_TRANSPOSING}": Lanes.ANY})
_ROLES = {
    "s_getpc": Role.GET_PC,
    r"s_prefetch_\w+_pc_rel|s_trap": Role.READS_PC,
    "s_prefetch_(inst|data)|(global|flat)_prefetch": Role.PREFETCH,
    "s_(set_vgpr_msb|set_gpr_idx|setreg|setvskip)": Role.SETS_MODE,
    "[sv]_(mov|swap)rel": Role.INDEXED_MOVE,
    "s_cbranch_execz": Role.BRANCH_IF_IDLE,
    "s_cbranch_execnz": Role.BRANCH_IF_ACTIVE,
    "s_cbranch_scc": Role.BRANCH_ON_SCC,
    "s_subvector_loop": Role.WRITING_BRANCH,
    "s_rfe": Role.RETURN_FROM_TRAP,
}
_role = _by_pattern(_ROLES)


@cache
def ops_with_role(ops: tuple[str, ...], role: Role) -> tuple[str, ...]:
    """Pick among all of a target's operations, without working out the facts of each."""
    fits = re.compile("|".join(start for start, each in _ROLES.items() if each is role)).match
    return tuple(op for op in filter(fits, ops) if _role(op) is role)


@cache
def unit_of(op: str) -> Unit:
    return _unit(op) or Unit.OTHER


@cache
def operation(op: str) -> Operation:
    space = _space(op)
    loads, stores = (space and _direction(op)) or (False, False)
    counters: tuple[Counter, ...] = ()
    if counter := _own_counter(op):
        counters = (counter,)
    elif loads or stores:
        counters = (
            Counter.LOAD if loads else Counter.STORE,
            *[Counter.LDS] * (space is Space.FLAT),
        )
    return Operation(
        unit_of(op),
        space,
        loads,
        stores,
        counters,
        _reads_lanes(op) or Lanes.OWN,
        _writes_lanes(op) or Lanes.OWN,
        _role(op),
    )
