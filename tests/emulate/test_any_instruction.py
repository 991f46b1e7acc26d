"""Whatever an encoding is, the emulator runs it or refuses it."""

from contextlib import suppress

import numpy as np
import pytest

from gfxflow.emulate.execution.evaluation import Refused
from gfxflow.emulate.execution.memory import GlobalMemory, InstructionFault
from gfxflow.emulate.execution.steps import Step
from gfxflow.emulate.execution.waves import Batch, Cohort, Order, WaveShape
from tests.isa.test_vectors import VECTORS
from tests.semantics.test_totality import instructions


@pytest.mark.parametrize(("processor", "lanes"), VECTORS)
def test_nothing_else_is_raised(processor, lanes):
    traits, found = instructions(processor, lanes, lanes)
    memory, ran = GlobalMemory(), 0
    memory.add("a buffer", np.zeros(64, np.uint8))
    for instruction in found:
        fill = ran % 2 * 0xC5
        batch = Batch(
            WaveShape(traits, lanes, 2, 1 << 17, 64), memory, range(1), Order.TOGETHER, fill
        )
        batch.scalars[126:128] = 0x0FFF_FFFF
        cohort = Cohort(batch, np.arange(2), 0, 0)
        with suppress(Refused, InstructionFault), np.errstate(all="ignore"):
            step = Step(instruction, traits, lanes, 0, fill)
            step.finish(cohort, *step.evaluate(cohort))
            ran += 1
    assert ran > len(found) / 4
