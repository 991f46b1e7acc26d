"""The operators that cross lanes. All but `LaneValues.sent` need the whole wave running."""

from __future__ import annotations

from gfxflow.machine.traits import Family, Traits
from gfxflow.raising.ir import IrValue, IrWriter, number
from gfxflow.raising.machines import Gpu
from gfxflow.raising.refusals import LiftReason, Unraisable

LANE_NUMBER = IrValue("i32", "%lane")


class LaneValues:
    def __init__(self, ir: IrWriter, source: Traits, gpu: Gpu, wave_size: int) -> None:
        self._ir, self._source, self._gpu, self._size = ir, source, gpu, wave_size
        self._in_halves = wave_size == 64 and gpu.traits.permutes_in_halves

    def wrapped(self, lane: IrValue) -> IrValue:
        if lane.constant is not None:
            return number(lane.constant % self._size)
        return self._ir.binary("and", lane, number(self._size - 1))

    def in_lane(self, value: IrValue, lane: IrValue) -> IrValue:
        return self._ir.overloaded("amdgcn.readlane", value, self.wrapped(lane))

    def in_first(self, value: IrValue, active: IrValue) -> IrValue:
        """With no lane active, the count of zeros wraps round to lane 0."""
        zeros = self._ir.overloaded("cttz", active, number(0, 1))
        return self.in_lane(value, self._ir.resized(zeros, 32))

    def with_lane(self, old: IrValue, lane: IrValue, value: IrValue) -> IrValue:
        return self._ir.overloaded("amdgcn.writelane", value, self.wrapped(lane), old)

    def count_below(self, mask: IrValue, word: int) -> IrValue:
        if 32 * word >= self._size:
            return number(0)
        return self._ir.call("i32", f"amdgcn.mbcnt.{('lo', 'hi')[word]}", mask, number(0))

    def bit_of_lane(self, mask: IrValue, lane: IrValue) -> IrValue:
        ir = self._ir
        return ir.resized(ir.binary("lshr", mask, ir.resized(self.wrapped(lane), mask.width)), 1)

    def fetched(self, value: IrValue, lane: IrValue) -> IrValue:
        if lane.constant is not None:
            return self.in_lane(value, lane)
        ir, address = self._ir, self._address(lane)
        near = ir.call("i32", "amdgcn.ds.bpermute", address, value)
        if not self._in_halves:
            return near
        if self._gpu.traits.family is Family.GFX10:
            if self._source.family is Family.GFX10:
                return near  # nothing there crosses the halves
            raise self._apart()
        far = ir.call(
            "i32", "amdgcn.ds.bpermute", address, ir.overloaded("amdgcn.permlane64", value)
        )
        crossing = ir.binary("and", ir.binary("xor", lane, LANE_NUMBER), number(32))
        return ir.select(ir.compare("icmp eq", crossing, number(0)), near, far)

    def sent(self, value: IrValue, lane: IrValue) -> IrValue:
        if self._in_halves and not self._source.permutes_in_halves:
            raise self._apart()
        return self._ir.call("i32", "amdgcn.ds.permute", self._address(lane), value)

    def _address(self, lane: IrValue) -> IrValue:
        return self._ir.binary("shl", self.wrapped(lane), number(2))

    def _apart(self) -> Unraisable:
        cause = f"{self._gpu.target} cannot move values so between the halves of a wave64"
        return Unraisable(LiftReason.OPERATION, cause)
