"""Each site's destinations: control flow and values are derived in turn, until they agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from gfxflow.flow.arrays import end_address, with_control
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import CALLER, SiteKind
from gfxflow.isa.instruction import Control
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.machine.operations import Role
from gfxflow.proof.graph.blocks import CALLS, DirectPredecessors, SiteBlocks
from gfxflow.proof.graph.budget import GivenUp, StepBudget
from gfxflow.proof.graph.formed import formed_jumps
from gfxflow.proof.graph.procedures import Onward, Routine, RoutineGraph, Start
from gfxflow.proof.graph.rules import SCC, Reading
from gfxflow.proof.graph.slices import Destination, Point, Purpose, SliceNode, Slices, Value
from gfxflow.proof.graph.terms import Mark, Register, Sought, halves
from gfxflow.proof.sites import NO_LINK, OutsideEntry, Site, Verdict

MOST_ROUNDS = 32

Values: TypeAlias = frozenset[Value]
Answers: TypeAlias = Mapping[SliceNode, Values]
Known: TypeAlias = dict[tuple[Start, int], Onward]

_UNKNOWN: Values = frozenset([Mark.UNKNOWN])
_UNBOUNDED = _UNKNOWN | {Mark.ARBITRARY}
_NOTHING = Sought(())
_NOWHERE = Start(-1, NO_LINK)


@dataclass(frozen=True)
class Derivation:
    """What was derived, with sites by address. A site that is not listed was never reached."""

    values: Mapping[int, Values]
    unsettled: frozenset[int]
    """The sites that could not be bounded. Control went on from them as it was told."""
    has_dead_arms: bool
    calls: RoutineGraph
    slices: Slices
    questions: Answers


class Witness:
    """Derives the destinations of one object's sites. It raises `GivenUp` at its limits.

    >>> import gfxflow
    >>> code = "s_call_b64 s[30:31], leaf\\ns_endpgm\\nleaf: s_setpc_b64 s[30:31]"
    >>> program = Program(gfxflow.assemble(code, "gfx942")._image)
    >>> call, after, leaf = program.instructions.address[:3].tolist()
    >>> values = Witness(program, [OutsideEntry(call, None)], {}.__getitem__).possible().values
    >>> values == {call: {Destination(leaf)}, leaf: {Destination(after, is_link=True)}}
    True
    """

    def __init__(
        self,
        program: Program,
        entries: Iterable[OutsideEntry],
        claim: Callable[[int], Site],
        slices_all: bool = False,
    ) -> None:
        """``claim`` gives the solver's account of a site, for where this one has none.

        With ``slices_all``, even a jump whose destination is plain to see gets a slice.
        """
        self._code, self._claim = program.instructions, claim
        self._formed = {} if slices_all else formed_jumps(program)
        address = self._code.address.item
        self._blocks = SiteBlocks(program, (address(j.target) for j in self._formed.values()))
        self._sites = self._blocks.sites
        self._budget = StepBudget.allowed(len(self._sites), len(self._blocks.stop))
        self._entries = [
            Start(first, NO_LINK if link is None else link)
            for address, link in entries
            if (first := self._code.index_of(address)) is not None
        ]
        for start in self._entries:
            self._blocks.cut_at(start.first)
        self._onward = cache(self._onward_for)
        self._guesses = self._guess()

    def possible(self) -> Derivation:
        """Derive all that may happen, given the entries and the claims about unsettled sites."""
        derivation = self._fixed_point({}, self._claimed, lambda *_: False)
        self._check_claimed_returns(derivation)
        return derivation

    def certain(self, possible: Derivation) -> Mapping[int, Values]:
        """Derive only what any analysis must find, however many branches it can decide.

        Control passes a branch on SCC only if its arms are known exactly, and a site only if its
        values need no guard and the solver bounds it too.
        """
        branches = self._code.with_role(Role.BRANCH_ON_SCC)
        arms: Known = defaultdict(Onward)
        slices = Slices(possible.calls, self._budget)
        for node, values in _founded(
            slices, self._ask(slices, possible.calls, set(branches))
        ).items():
            if len(values) == 1 and values <= {0, 1, Mark.ARBITRARY}:
                arms[node.procedure.start, node.index] = self._onward(node.index, values)

        def is_doubtful(index: int, values: Values) -> bool:
            claim = self._claim(self._code.address.item(index))
            return Mark.GUARDED in values or claim.verdict is Verdict.UNRESOLVED

        found = self._fixed_point(dict.fromkeys(branches, arms), lambda _: Onward(), is_doubtful)
        return {
            address: frozenset() if Mark.GUARDED in values else values
            for address, values in found.values.items()
        }

    def _fixed_point(
        self,
        fixed: Mapping[int, Known],
        instead: Callable[[int], Onward],
        is_doubtful: Callable[[int, Values], bool],
    ) -> Derivation:
        known: Known = {}
        unsettled: dict[int, Onward] = {}

        def directions(start: Start, index: int) -> Onward | None:
            if index in fixed:
                return fixed[index][start, index]
            if index not in self._guesses:
                return None
            return unsettled.get(index, known.get((start, index), self._guesses[index]))

        def changes_nothing(answers: Answers) -> bool:
            for node, values in answers.items():
                index = node.index
                if index in unsettled:
                    continue
                if index in self._sites and (values & _UNBOUNDED or is_doubtful(index, values)):
                    unsettled[index] = instead(index)  # for good, or a claim could prove itself
                else:
                    known[node.procedure.start, index] = self._onward(index, values)
            return all(
                directions(node.procedure.start, node.index) == node.procedure.onward[node.index]
                for node in answers
            )

        for _ in range(MOST_ROUNDS):
            calls = RoutineGraph(self._blocks, self._entries, directions, self._budget)
            slices = Slices(calls, self._budget)
            hopes = self._ask(slices, calls, self._guesses.keys() - fixed.keys())
            # Summaries cost the most, so they are proved only once nothing else changes.
            if changes_nothing(hopes) and changes_nothing(answers := _founded(slices, hopes)):
                return self._derivation(calls, slices, answers, unsettled)
        raise GivenUp

    def _derivation(
        self, calls: RoutineGraph, slices: Slices, answers: Answers, unsettled: Iterable[int]
    ) -> Derivation:
        address, has_dead_arms = self._code.address.item, False
        found: dict[int, list[Values]] = defaultdict(list)
        for node, values in answers.items():
            if node.index in self._sites:
                found[address(node.index)].append(values)
            else:
                has_dead_arms |= values in ({0}, {1})
        merged = {site: first.union(*rest) for site, (first, *rest) in found.items()}
        given = frozenset(map(address, unsettled))
        return Derivation(merged, given, has_dead_arms, calls, slices, answers)

    def _ask(self, slices: Slices, calls: RoutineGraph, asked: set[int]) -> Answers:
        questions = [
            self._question(slices, procedure, last)
            for procedure in calls.graph
            for block in procedure.predecessors
            if (last := self._blocks.stop[block] - 1) in asked
        ]
        slices.evaluate(node for node in questions if not node.values)
        return {node: node.values or _UNKNOWN for node in questions}

    def _question(self, slices: Slices, procedure: Routine, index: int) -> SliceNode:
        if index not in self._sites:
            return slices.question(procedure, index, Sought((SCC,)), Purpose.CONDITION)
        formed = self._formed.get(index)
        if formed and (self._blocks.block_of(index) or 0) <= formed.first:
            values = frozenset([Destination(self._code.address.item(formed.target))])
            return SliceNode(
                Point.QUESTION, procedure, index, _NOTHING, Purpose.JUMP, values=values
            )
        instruction = self._code.at(index)
        step = Reading(self._blocks.program, index, lambda _: (), self._blocks.is_patched(index))
        if step.is_patched or instruction.control == Control.OTHER_JUMP:
            sought = Sought((Mark.UNKNOWN,))
        elif instruction.control == Control.CALL:
            sought = Sought(halves(self._code.branch_targets([index]).item()))
        elif instruction.op == "s_add_pc_i64":
            sought = Sought(step.sum_with("src0", *halves(end_address(self._code, index))))
        else:
            sought = Sought((step.source("src0"), step.source("src0", 1)))
        why = Purpose.TARGET if instruction.control in CALLS else Purpose.JUMP
        return slices.question(procedure, index, sought, why)

    def _guess(self) -> dict[int, Onward]:
        """Guess from the direct edges alone, or each level of calls would take a round.

        Every guess is then derived again. A branch is asked about if it decides a long jump.
        """
        blocks = self._blocks
        calls = with_control(self._code, *CALLS).tolist()
        everything = Routine(
            _NOWHERE,
            DirectPredecessors(blocks),
            dict.fromkeys(calls, Onward(returns=True)),
            {index: [] for index in calls},
        )
        guesses = dict.fromkeys(blocks.sites, Onward(returns=True))
        slices = Slices(RoutineGraph(blocks, (), lambda *_: None, self._budget), self._budget)
        asked = (*sorted(blocks.sites), *self._branches_after_get_pc())
        questions = [self._question(slices, everything, index) for index in asked]
        usual = Sought((Register(RETURN_ADDRESS), Register(RETURN_ADDRESS + 1)))
        slices.evaluate(node for node in questions if node.sought != usual and not node.values)
        for node in questions:
            is_sole = [type(value) for value in node.values] == [Destination]
            if is_sole or node.index not in self._sites:
                guesses[node.index] = self._onward(node.index, node.values)
        return guesses

    def _branches_after_get_pc(self) -> Iterator[int]:
        for block in dict.fromkeys(map(self._blocks.block_of, self._code.with_role(Role.GET_PC))):
            last = -1 if block is None else self._blocks.stop[block] - 1
            if last >= 0 and self._code.at(last).op.startswith("s_cbranch_scc"):
                yield last

    def _onward_for(self, index: int, values: Values) -> Onward:
        if index in self._sites:
            places = [value for value in values if isinstance(value, Destination)]
            jumps = [each.place for each in places if not each.is_link]
            return self._to(jumps, returns=len(jumps) < len(places))
        taken_on = int(self._code.at(index).op[-1])
        arms = {
            taken_on: self._code.index_of(self._code.branch_targets([index]).item()),
            1 - taken_on: self._code.index_of(end_address(self._code, index)),
        }
        live = [arm for scc, arm in arms.items() if values != {1 - scc}]
        return Onward(tuple(arm for arm in live if arm is not None))

    def _to(self, places: Iterable[int | str], returns: bool, leaves: bool = False) -> Onward:
        landings = [self._code.index_of(at) if isinstance(at, int) else None for at in places]
        targets = sorted(index for index in landings if index is not None)
        for index in targets:
            self._blocks.cut_at(index)
        return Onward(tuple(targets), returns, leaves or None in landings)

    def _claimed(self, index: int) -> Onward:
        claim = self._claim(self._code.address.item(index))
        returns = claim.kind is SiteKind.RETURN and claim.verdict is not Verdict.UNREACHABLE
        places = {*claim.targets, *claim.external}.difference(self._continuations(claim))
        return self._to(places, returns, claim.verdict is Verdict.UNRESOLVED)

    def _continuations(self, claim: Site) -> Iterator[int | str]:
        """Yield the destinations of a claim that are taken to be its function's callers."""
        if claim.kind is SiteKind.RETURN:
            yield CALLER
            for target in claim.targets:
                if (index := self._code.index_of(target)) and self._code.control[
                    index - 1
                ] in CALLS:
                    yield target

    def _check_claimed_returns(self, derivation: Derivation) -> None:
        """Give up if an unsettled return skips a frame, since control was not followed there."""
        links: dict[int, set[int | str]] = defaultdict(lambda: {CALLER})
        for node in derivation.questions:
            if (address := self._code.address.item(node.index)) in derivation.unsettled:
                callers = node.procedure.callers if node.purpose is Purpose.JUMP else []
                self._budget.spend(len(callers) // 16)
                links[address].update(end_address(self._code, call) for _, call in callers)
        if any(not own.issuperset(self._continuations(self._claim(a))) for a, own in links.items()):
            raise GivenUp


def _founded(slices: Slices, hopes: Answers) -> Answers:
    unfounded = slices.unfounded()
    return {node: _UNKNOWN if node in unfounded else values for node, values in hopes.items()}
