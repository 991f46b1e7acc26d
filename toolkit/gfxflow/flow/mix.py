"""The instruction mix: how much of some code goes to which unit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

CATEGORIES = ("salu", "valu", "matrix", "smem", "vmem", "lds", "scratch", "branch", "wait", "other")

# The first entry that fits an operation's name decides.
_FAMILIES = (
    ("matrix", ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac")),
    ("wait", ("s_wait", "s_nop", "s_delay_alu", "s_barrier", "s_sleep", "v_nop")),
    ("valu", ("v_",)),
    ("scratch", ("scratch_",)),
    ("lds", ("ds_", "lds_")),
    ("vmem", ("global_", "flat_", "buffer_", "tbuffer_", "image_", "tensor_", "cluster_")),
    ("smem", ("s_load", "s_store", "s_buffer_", "s_scratch_", "s_atomic", "s_dcache", "s_mem")),
    ("smem", ("s_prefetch", "s_atc_", "s_gl1_")),
    ("other", ("s_clause", "s_sendmsg", "s_setprio", "s_trap", "s_icache", "s_inst_prefetch")),
    ("other", ("s_set_vgpr_msb", "s_set_inst_prefetch", "s_ttrace", "s_sethalt", "s_code_end")),
    ("salu", ("s_",)),
)


@cache
def op_category(op: str) -> str:
    """Return the category of an operation that does not change control flow."""
    return next((name for name, prefixes in _FAMILIES if op.startswith(prefixes)), "other")


def categories(code: Instructions, indices: slice | Indices | None = None) -> NDArray[np.uint8]:
    """Return the position in ``CATEGORIES`` of some instructions, or of all."""
    chosen = slice(None) if indices is None else indices
    ops, control = code.op[chosen], code.control[chosen]
    by_op = np.zeros(len(code.op_names), dtype=np.uint8)
    for op in np.flatnonzero(np.bincount(ops)).tolist():
        by_op[op] = CATEGORIES.index(op_category(code.op_names[op]))
    column: NDArray[np.uint8] = by_op[ops]
    column[control != Control.NONE.value] = CATEGORIES.index("branch")
    column[control >= Control.END.value] = CATEGORIES.index("other")
    return column


def instruction_mix(code: Instructions, indices: slice | Indices) -> dict[str, int]:
    """Count some instructions by category."""
    counts = np.bincount(categories(code, indices), minlength=len(CATEGORIES))
    return dict(zip(CATEGORIES, counts.tolist(), strict=True))


def mix_table(
    code: Instructions, starts: Sequence[int] | Indices, stops: Sequence[int] | Indices
) -> Indices:
    """Count each range of instructions by category: a row a range, a column a category."""
    column = categories(code)
    table = np.zeros((len(starts), len(CATEGORIES)), dtype=np.int64)
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        table[row] = np.bincount(column[start:stop], minlength=len(CATEGORIES))
    return table
