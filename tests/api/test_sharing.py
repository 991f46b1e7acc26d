"""One code object serves many threads, and serves again after Ctrl-C."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gfxflow


def tour():
    return gfxflow.load("sample:tour", target="gfx942")


def questions(obj):
    def evidence(position):
        explanation = obj.proof().explain(obj.proof().sites.address[position])
        return str(explanation), list(explanation.nodes(data=True))

    def values(name):
        return list(obj.function(name).dataflow().nodes(data=True))

    return [
        *(lambda name=name: values(name) for name in ("activate", "lengths")),
        *(lambda position=position: evidence(position) for position in range(6)),
        lambda: obj.proof().protected,
    ]


@pytest.fixture(scope="module")
def answers():
    return [ask() for ask in questions(tour())]


def test_threads_get_the_answers_of_one(answers):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(3):
            with ThreadPoolExecutor(8) as pool:
                assert list(pool.map(lambda ask: ask(), questions(tour()))) == answers
    finally:
        sys.setswitchinterval(interval)
    assert gc.isenabled()


def interrupted(ask, calls):
    """Press Ctrl-C at the given call inside the proof's code. Return whether it came to that."""

    def trace(frame, event, _):
        nonlocal calls
        if frame.f_globals["__name__"].startswith("gfxflow.proof") and not (calls := calls - 1):
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        ask()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("position", [0, 2])
def test_an_interrupted_question_leaves_no_trace(answers, position):
    asks = questions(tour())
    stopped = [interrupted(asks[position], 2000)]  # in the proof itself
    asks[-1]()
    for calls in (3, 20, 60, 110, 170):
        stopped.append(interrupted(asks[position], calls))
        asks[-2]()
    assert sum(stopped) >= 4
    assert [ask() for ask in asks] == answers
    assert gc.isenabled()
