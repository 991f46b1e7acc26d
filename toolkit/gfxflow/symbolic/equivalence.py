"""Whether two builds of a straight-line function compute the same results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from gfxflow.machine.registers import VGPR0, register_name
from gfxflow.symbolic.algebra.concrete import ADDRESSES
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.render import assign_letters, natural_order, render, render_address
from gfxflow.symbolic.algebra.terms import Term, TermOp, Terms, Trait, parts_of
from gfxflow.symbolic.algebra.z3_solver import SolverGaveUp, find_inequality
from gfxflow.symbolic.evaluation import entry
from gfxflow.symbolic.evaluation.memory import MemoryWrite, Undecided, are_apart
from gfxflow.symbolic.evaluation.outcome import Subject, final_state
from gfxflow.symbolic.evaluation.state import State
from gfxflow.symbolic.search import NOT_EVALUATED, Mismatch, Results, Search
from gfxflow.symbolic.status import Counterexample, Judgement, Status

_SIDES = ("the first build", "the second build")


def judge(first: Subject, second: Subject, registers: Sequence[int] | None = None) -> Judgement:
    """Prove two functions equivalent, find inputs that tell them apart, or say why neither.

    The results are the stores to global memory and the given ``registers``. Without those, a
    device function that stores nothing is taken to return v0.
    """
    subjects = first, second
    try:
        states = _final_states(subjects, trust_alignment=False)
        try:
            return _judge(subjects, states, registers)
        except (Undecided, SolverGaveUp):
            may_help = any(state.scalar_pointers for state in states)
            if may_help and (judgement := _equivalence_if_aligned(subjects, registers)):
                return judgement
            raise
    except (Undecided, SolverGaveUp) as obstacle:
        return Judgement(Status.CHANGED, str(obstacle))


def _equivalence_if_aligned(
    subjects: Sequence[Subject], registers: Sequence[int] | None
) -> Judgement | None:
    """A compiler trusts a pointer's alignment when it turns a vector load into a scalar one."""
    try:
        states = _final_states(subjects, trust_alignment=True)
        judgement = _judge(subjects, states, registers)
    except (Undecided, SolverGaveUp):
        return None
    if judgement.status is not Status.EQUIVALENT:
        return None  # the inputs that were found need not be aligned
    trusted = dict.fromkeys(
        f"{render(pointer)} is a multiple of {alignment}"
        for state in states
        for pointer, alignment in state.scalar_pointers
    )
    return replace(judgement, assumptions=(*judgement.assumptions, *trusted))


def _judge(
    subjects: Sequence[Subject], states: Sequence[State], registers: Sequence[int] | None
) -> Judgement:
    normal = states[0].normal
    is_kernel = subjects[0].kernel is not None
    if is_kernel:
        registers = ()
    elif registers is None:
        registers = () if any(state.memory.stores for state in states) else (VGPR0,)
    first, second = (_results(state, registers) for state in states)
    names = [*first.registers, *map(_store_name, (*first.stores, *second.stores))]
    if not names:
        raise Undecided("the kernel stores nothing")
    assumptions = [f"the results are {', '.join(dict.fromkeys(names))}"]
    if first.stores or second.stores:
        assumptions.append("no other work-item writes what this one reads or writes")
    if not all(subject.wave_size_is_known for subject in subjects):
        assumptions.append(f"the wave size is {states[0].wave_size}")
    assumptions += dict.fromkeys(text for state in states for text in state.assumptions)
    judgement = Judgement(Status.EQUIVALENT, None, tuple(dict.fromkeys(names)), tuple(assumptions))

    mismatch = _find_mismatch(first, second, normal)
    if mismatch is None:
        return judgement
    if _runtime_inputs(first) != _runtime_inputs(second):
        raise Undecided("the builds read different fields of what the runtime sets up")
    return replace(judgement, status=Status.DIFFERENT, counterexample=_describe(mismatch))


def _results(state: State, registers: Sequence[int]) -> Results:
    def cleaned(term: Term) -> Term:
        # A 64-bit operation on a leftover upper half has a lower half that is free of it.
        form = state.normal(term)
        return form if term.traits & NOT_EVALUATED & ~form.traits else term

    stores = [store._replace(value=cleaned(store.value)) for store in state.memory.stores]
    return Results(stores, {register_name(r): cleaned(state.get(r)) for r in registers})


def _final_states(subjects: Sequence[Subject], *, trust_alignment: bool) -> list[State]:
    terms = Terms()
    normal = Normalizer(terms)
    kernels = [subject.kernel for subject in subjects if subject.kernel is not None]
    if len(kernels) == 1:
        raise Undecided("it is a kernel in only one build")
    work_items = [min(sizes) for sizes in zip(*map(entry.workgroup_limits, kernels), strict=True)]
    states = []
    for side, subject in zip(_SIDES, subjects, strict=True):
        try:
            states.append(
                final_state(subject, terms, normal, work_items, trust_alignment=trust_alignment)
            )
        except Undecided as obstacle:
            raise Undecided(f"in {side} it {obstacle}") from None
    first, second = (state.arguments.explicit if state.arguments else () for state in states)
    if first != second:
        raise Undecided("the kernel's arguments are laid out differently")
    return states


def _find_mismatch(first: Results, second: Results, normal: Normalizer) -> Mismatch | None:
    """Return a difference, or ``None`` with a proof that there is none, or raise."""
    pairs = [(left, second.registers[name]) for name, left in first.registers.items()]
    stored = _pair_stores(_effective(first.stores, normal), _effective(second.stores, normal))
    pairs += stored or []
    blind = next(
        (t for pair in pairs for t in pair if t.traits & (Trait.OPAQUE | Trait.PRIVATE)), None
    )
    open_pairs = [(a, b) for a, b in pairs if normal(a) is not normal(b)]
    if stored is not None and blind is None and not open_pairs:
        return None

    search = Search(first, second)
    if (mismatch := search.random_mismatch()) is not None:
        return mismatch
    if blind is not None:
        if stored is not None and _holds_regardless(pairs):
            return None
        raise Undecided(f"a result depends on {_blind_spot(blind)}")
    if stored is None:
        raise Undecided("the stores of the two builds do not pair up")
    try:
        if find_inequality(open_pairs, {}) is None:
            return None
        exact = [(a, b) for a, b in open_pairs if not (a.traits | b.traits) & NOT_EVALUATED]
        model = find_inequality(exact, search.ordinary_places(Random(0))) if exact else None
    except SolverGaveUp as obstacle:
        raise Undecided(f"no input that was tried tells them apart; {obstacle}") from None
    if model is not None and (mismatch := search.mismatch(model)) is not None:
        return mismatch
    if len(exact) < len(open_pairs):
        raise Undecided("it uses operations or addresses that are only compared for sameness")
    raise Undecided("no difference was found while pointers stay apart and indices small")


def _holds_regardless(pairs: Sequence[tuple[Term, Term]]) -> bool:
    """Return whether the solver proves all pairs equal, whatever is not known in them."""
    if any(Trait.PRIVATE in term.traits for pair in pairs for term in pair):
        return False
    try:
        return find_inequality(pairs, {}) is None
    except SolverGaveUp:
        return False


def _effective(stores: Sequence[MemoryWrite], normal: Normalizer) -> list[MemoryWrite]:
    """Leave out the stores that put back what memory is sure to hold."""
    kept: list[MemoryWrite] = []
    for store in stores:
        address, size, value = store
        puts_back = normal(value) is normal(address.terms.load(address, size))
        if not (puts_back and all(are_apart(address, size, earlier) for earlier in kept)):
            kept.append(store)
    return kept


def _pair_stores(
    first: Sequence[MemoryWrite], second: Sequence[MemoryWrite]
) -> list[tuple[Term, Term]] | None:
    """Return pairs of terms whose equality makes two lists of stores do the same."""
    if len(first) != len(second):
        return None
    pairs, left = [], list(second)
    for store in first:
        partner = left[0]
        for other in left:
            if other[:2] == store[:2]:
                partner = other
                break
            if not are_apart(store.address, store.size, other):
                break
        if partner.size != store.size:
            return None
        left.remove(partner)
        pairs += [(store.address.low(64), partner.address.low(64)), (store.value, partner.value)]
    return pairs


def _blind_spot(term: Term) -> str:
    closed = (TermOp.BALLOT, TermOp.LANES)
    for part in parts_of([term], closed=closed):
        if part.op is TermOp.UNKNOWN:
            return str(part.value[0])
        if part.op in closed:
            return "other lanes"
    return "a stack address or the lane's number"


def _runtime_inputs(results: Results) -> set[Term]:
    """Return the inputs that the runtime derives from the launch, and so are not free."""
    roots = [
        *results.registers.values(),
        *(t for s in results.stores for t in (s.address, s.value)),
    ]
    return {
        part
        for part in parts_of(roots)
        if (part.op is TermOp.INPUT and part.value.startswith("hidden_"))
        or (
            part.op is TermOp.LOAD
            and any(p.value in entry.RUNTIME_POINTERS for p in parts_of(part.args))
        )
    }


def _store_name(store: MemoryWrite) -> str:
    return f"store{8 * store.size}({render_address(store.address)})"


def _describe(mismatch: Mismatch) -> Counterexample:
    place, values = mismatch.place, mismatch.run.values
    shown = [term for term in mismatch.terms if term is not None]
    free = (TermOp.INPUT, TermOp.LOAD)
    variables = {p: render(p) for p in parts_of(shown, closed=free) if p.op in free}
    letters = assign_letters(variables.values())
    names = {term: letters[text] for term, text in variables.items()}
    roots = shown if isinstance(place, str) else [*shown, place.address]
    inputs = {render(part): values[part] % ADDRESSES for part in parts_of(roots) if part.op in free}
    first, second = (None if term is None else render(term, names) for term in mismatch.terms)
    return Counterexample(
        place if isinstance(place, str) else _store_name(place),
        {name: inputs[name] for name in sorted(inputs, key=natural_order)},
        mismatch.values,
        (first, second),
        {letter: text for text, letter in letters.items()},
    )
