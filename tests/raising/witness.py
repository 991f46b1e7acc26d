"""Retargets random C, and compares what it computes with the host's build."""

import itertools
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from shutil import which
from typing import NamedTuple

import gfxflow
from gfxflow.api.lifting import lift_error, lift_what_can_be, retarget_what_can_be
from gfxflow.raising.machines import gpu_named
from tests.emulate.random_c import builds
from tests.emulate.random_c.programs import program

OPT = which("opt-22")
ROUTES = [
    ("gfx90a", 64, "gfx942"),
    ("gfx942", 64, "gfx950"),
    ("gfx942", 64, "gfx1100"),
    ("gfx1100", 32, "gfx1201"),
    ("gfx1250", 32, "gfx1100"),
    ("gfx1100", 64, "gfx1201"),
    ("gfx803", 64, "gfx90a"),
    ("gfx1030", 32, "gfx1250"),
    ("gfx1201", 64, "gfx942"),
    ("gfx950", 64, "gfx900"),
    ("gfx1201", 32, "gfx1030"),
]
_CASES = [
    (builds.Build(source, lanes, level, is_varied), target)
    for is_varied, level, (source, lanes, target) in itertools.product(
        (False, True), builds.LEVELS, ROUTES
    )
]


def case_of(seed):
    return _CASES[seed % len(_CASES)]


def complaint_of_opt(text):
    command = [Path(OPT), "-passes=verify", "-disable-output"]
    return subprocess.run(command, input=text, text=True, capture_output=True).stderr


class Outcome(NamedTuple):
    tally: Counter
    faults: dict[int, str]
    refusals: dict[int, str]


def check(seeds):
    outcome, programs = Outcome(Counter(), {}, {}), [program(seed) for seed in seeds]
    expected, by_case = builds.on_host(programs), defaultdict(list)
    for each in programs:
        by_case[case_of(each.seed)].append(each)
    for (build, target), together in by_case.items():
        for each, obj in builds.compiled(together, build, {}):
            _check_one(each, obj, target, expected[each.seed], outcome)
    return outcome


def _check_one(each, obj, target, expected, outcome):
    chosen, route = [obj.function(each.name)._function], f"{obj.target} to {target}"
    if OPT and (complaint := complaint_of_opt(lift_what_can_be(obj, chosen)[0])):
        outcome.faults[each.seed] = f"{route}: {complaint}"
        return
    image, (carried,) = retarget_what_can_be(obj, chosen, gpu_named(target), runs=False)
    if carried.refusal:
        outcome.refusals[each.seed] = f"{route}: {lift_error(obj, each.name, carried.refusal)}"
        return
    try:
        found, _ = builds.on_emulator(each, gfxflow.CodeObject(image), builds.loads_of(each.seed))
    except gfxflow.RunError as error:
        outcome.faults[each.seed] = f"{route}: {error}"
        return
    if not (wrong := builds.difference(each, expected, found)):
        outcome.tally[route] += 1
    elif builds.difference(each, builds.on_emulator(each, obj, "early")[0], found):
        outcome.faults[each.seed] = f"{route}: {wrong}"
    else:
        outcome.tally["as wrong as clang's own build"] += 1
