"""LDS, copies into it, and the accesses whose address counts lanes or needs a resource."""

import re
from dataclasses import replace
from functools import partial

from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine.operations import Space
from gfxflow.machine.registers import M0
from gfxflow.semantics.assignments import Address, Assignment, Bytes
from gfxflow.semantics.expressions import LANE, concat, read
from gfxflow.semantics.operands import NoRule, Operands, Rule
from gfxflow.semantics.rules.lane.memory import DATA, address_of, loaded, moving

_PLAIN = re.compile(rf"(ds_(read|write)|s_buffer_(load|store))_{DATA}")
_PAIR = re.compile(r"ds_(?P<direction>read|write)2(?P<strided>st64)?_b(?P<width>32|64)")
_LDS_BY_LANE = re.compile(rf"ds_(read|write)_addtid_{DATA}")
_GLOBAL_BY_LANE = re.compile(rf"global_(load|store)_{DATA}_addtid")
_INTO_LDS = re.compile(
    r"((global|scratch)_load_lds|buffer_load)_(?P<type>[us]\w+|dword(x(?P<n>\d))?)"
)


def rule_for(op: str) -> Rule | None:
    if match := _PLAIN.fullmatch(op):
        return moving(match, address_of)
    if match := _PAIR.fullmatch(op):
        rule = _read_pair if match["direction"] == "read" else _write_pair
        return partial(rule, int(match["width"]), bool(match["strided"]))
    if match := _LDS_BY_LANE.fullmatch(op):
        return moving(match, _lds_by_lane)
    if match := _GLOBAL_BY_LANE.fullmatch(op):
        return moving(match, _global_by_lane)
    if match := _INTO_LDS.fullmatch(op):
        return partial(_load_into_lds, match["type"], int(match["n"] or 1))
    return None


def pair_addresses(width: int, strided: bool, o: Operands) -> list[Address]:
    step = width // 8 * (64 if strided else 1)
    address = address_of(o, width // 8)
    return [replace(address, offset=step * o.modifier(f"offset{n}")) for n in (0, 1)]


def _read_pair(width: int, strided: bool, o: Operands) -> list[Assignment]:
    return o.write(concat(*[each.load(width) for each in pair_addresses(width, strided, o)]))


def _write_pair(width: int, strided: bool, o: Operands) -> list[Assignment]:
    first, second = pair_addresses(width, strided, o)
    writes = [(first, "data"), (second, "data1")][: 1 if first.offset == second.offset else 2]
    return [Assignment(Bytes(address), o.whole(role), masked=True) for address, role in writes]


def _lds_by_lane(o: Operands, size: int) -> Address:
    return Address(Space.LDS, read(M0) & 0xFFFF, LANE, o.instruction.offset, size)


def _global_by_lane(o: Operands, size: int) -> Address:
    if "saddr" not in o:
        raise NoRule
    o.unapplied -= CACHE_POLICY
    return Address(Space.GLOBAL, o.whole("saddr"), LANE, o.instruction.offset, size)


def _load_into_lds(kind: str, words: int, o: Operands) -> list[Assignment]:
    """Lanes fill LDS in turn from m0 on, a word or four words apart."""
    if "dst" in o or "d16" in kind:
        raise NoRule
    o.unapplied.discard("lds")
    place = Address(
        Space.LDS, read(M0) & 0x3FFFC, LANE, o.instruction.offset, 4 if words == 1 else 16
    )
    return [Assignment(Bytes(place), loaded(o, kind, 32 * words, address_of), masked=True)]
