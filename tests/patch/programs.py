"""Small objects to patch."""

import warnings
from functools import cache

import numpy as np

import gfxflow
from tests.binary.builders import kernel_text, note
from tests.patch import loader

ROUTES = (None, "near", "far", "island")
RETURN = "s_setpc_b64 s[30:31]"


@cache
def function(body, target="gfx942"):
    """An exported function, named ``snippet``."""
    return gfxflow.assemble(f"{body}\n{RETURN}", target)


@cache
def kernel(body, target="gfx942", vgprs=8, sgprs=16, directives="", more=""):
    """The kernel ``k``. It stores what ``body`` leaves in v1, for each work-item."""
    is_gfx12 = target.startswith("gfx12")
    wait = "s_wait_kmcnt 0" if is_gfx12 else "s_waitcnt lgkmcnt(0)"
    text = f"""
s_load_dwordx2 s[2:3], s[0:1], 0
v_lshlrev_b32 v2, 2, v0
{wait}
{body}
global_store_dword v2, v1, s[2:3]
s_endpgm
{more}"""
    directives += "\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 8"
    directives += "\n.amdhsa_group_segment_fixed_size 4096"
    if target.startswith(("gfx90a", "gfx94")) and "accum" not in directives:
        directives += f"\n.amdhsa_accum_offset {-(-vgprs // 4) * 4}"
    described = {".symbol": "k.kd", ".name": "k", ".sgpr_count": sgprs, ".vgpr_count": vgprs}
    described |= {".private_segment_fixed_size": 0, ".group_segment_fixed_size": 4096}
    described[".args"] = [{".offset": 0, ".size": 8, ".value_kind": "global_buffer"}]
    metadata = note({"amdhsa.version": [1, 2], "amdhsa.kernels": [described]})
    return gfxflow.assemble(
        kernel_text("k", text, directives, vgprs, sgprs, target) + metadata, target
    )


def results(obj, loads="late", items=32):
    out = np.zeros(items, np.uint32)
    obj.function("k").run(1, items, (out,), loads=loads)
    return out.tolist()


def label(obj, name="site"):
    return next(symbol.address for symbol in obj._image.symbols if symbol.name == name)


def edited(obj, route=None, site="site", **texts):
    """Apply ``before``, ``replace`` and ``after`` at a label. The loader model must accept it."""
    edit = obj.edit()
    for position, text in texts.items():
        getattr(edit, position)(label(obj, site), text)
    with warnings.catch_warnings(action="ignore"):
        patched = edit.apply(route)
    loader.load(patched.data)
    loader.same_places(obj.data, patched.data)
    return patched


def listing(obj):
    """The text of all trampolines."""
    table = obj.instructions()
    pool = next(s for s in obj._image.code_sections if s.name == ".gfxflow.text")
    return "\n".join(table.text[table.address >= pool.address])


def filler(words):
    """Code that runs, and so is no padding."""
    return f".rept {words}\nv_mov_b32 v3, 0\n.endr"
