"""Pathological objects cost work in proportion to their size, and never overflow the stack."""

import pytest

from gfxflow.proof.prove import prove
from gfxflow.proof.solver import limits
from tests.proof.programs import build
from tests.proof.test_shortcuts import FRAME

LEAF = "function leaf\ns_setpc_b64 s[30:31]\n"
START = f"{LEAF}kernel main\naddress s[8:9], leaf\ntop:\n"
FINISH = "s_cbranch_scc0 top\ns_swappc_b64 s[30:31], s[8:9]\ns_endpgm"
COPY = "s_mov_b64 s[8:9], s[8:9]"


def each(count, text):
    return "".join(f"{text.format(n=n, next=n + 1)}\n" for n in range(count))


def call(callee):
    return f"address s[4:5], {callee}\ns_swappc_b64 s[30:31], s[4:5]"


def chain(count, closing):
    nested = FRAME.format(call=f"s_cbranch_scc0 x{{n}}\n{call('f{next}')}\nx{{n}}:")
    functions = each(count, f"function f{{n}}{nested}") + f"function f{count}\n{closing}\n"
    return f"{functions}kernel main\ns_mov_b32 s32, 0\n{call('f0')}\ns_endpgm"


BOUNDED = {
    "diamonds": lambda n: (
        START
        + each(n, f"s_cbranch_scc0 e{{n}}\n{COPY}\ns_branch j{{n}}\ne{{n}}: s_nop 0\nj{{n}}:")
        + FINISH
    ),
    "switch": lambda n: (
        START
        + each(n, "s_cbranch_scc0 c{n}")
        + each(n, f"c{{n}}: {COPY}\ns_branch end")
        + f"end: {FINISH}"
    ),
    "skips": lambda n: START + each(n, "s_branch j{n}\ns_nop 0\nj{n}:") + FINISH,
    "calls": lambda n: START + each(n, f"s_cbranch_scc0 j{{n}}\n{call('leaf')}\nj{{n}}:") + FINISH,
    "hoisted calls": lambda n: (
        START + each(n, "s_cbranch_scc0 j{n}\ns_swappc_b64 s[30:31], s[8:9]\nj{n}:") + FINISH
    ),
    "returns": lambda n: (
        "kernel main\ns_call_b64 s[30:31], f\ns_endpgm\nfunction f\n"
        + each(n, "s_cbranch_scc0 j{n}\ns_setpc_b64 s[30:31]\nj{n}:")
        + "s_endpgm"
    ),
    "chain": lambda n: chain(n // 4, "s_setpc_b64 s[30:31]"),
    "ring": lambda n: chain(n // 4, "address s[4:5], f0\ns_setpc_b64 s[4:5]"),
}


def proved(code):
    program, labels = build(code)
    return prove(program), labels


@pytest.mark.parametrize("shape", BOUNDED)
def test_four_times_the_joins_or_calls_are_four_times_the_work(shape):
    small, large = (proved(BOUNDED[shape](count))[0] for count in (200, 800))
    assert {small.verdict, large.verdict} <= {"proven", "assumed"}
    assert large.evaluations < 5 * small.evaluations


def test_a_call_chain_deeper_than_the_stack():
    nested = FRAME.format(call="s_call_b64 s[30:31], f{next}")
    functions = each(2000, f"function f{{n}}{nested}") + "function f2000\ns_setpc_b64 s[30:31]"
    result, _ = proved(
        f"kernel main\ns_mov_b32 s32, 0\ns_call_b64 s[30:31], f0\ns_endpgm\n{functions}"
    )
    assert {(len(site.targets), site.reason) for site in result.sites} == {(1, None)}


@pytest.mark.parametrize("count", [40, 70])
def test_a_writer_beside_a_large_join_hides_none_behind_it(count):
    arms = each(count, "c{n}: address s[8:9], c{n}\ns_branch join")
    code = f"kernel main\n{each(count, 's_cbranch_scc0 c{n}')}s_endpgm\n{arms}"
    code += (
        "join: s_cbranch_scc0 last\naddress s[8:9], done\nlast: s_setpc_b64 s[8:9]\ndone: s_endpgm"
    )
    result, labels = proved(code)
    (site,) = result.sites
    assert site.targets == (*(labels[f"c{n}"] for n in range(count)), labels["done"])


def test_too_many_targets_are_unresolved():
    choices = each(1100, "s_cbranch_scc0 j{n}\naddress s[8:9], j{n}\nj{n}:")
    result, _ = proved(f"kernel main\naddress s[8:9], j0\n{choices}s_setpc_b64 s[8:9]")
    assert result.sites[-1].reason == "too-many-values"


def test_the_limit_of_work_is_a_problem(monkeypatch):
    monkeypatch.setattr(limits, "_EVALUATIONS", 0)
    result, _ = proved(BOUNDED["diamonds"](600))
    assert [problem.code for problem in result.problems] == ["too-complex"]
    assert result.sites[-1].reason == "too-many-values"
