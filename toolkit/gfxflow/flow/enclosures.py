"""Runs of code that no branch leaves, found without following any path."""

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.isa.instruction import FINAL, Control
from gfxflow.isa.instructions import Instructions

NOT_ENCLOSED = -1
_IS_FINAL = np.isin(np.arange(len(Control)), FINAL)


def enclosed_ends(code: Instructions, starts: Indices) -> Indices:
    """For each sorted start, return an address before the next that direct flow cannot get past.

    It is that of the last instruction that does not fall through. It is `NOT_ENCLOSED` if there
    is none, or if there is a branch out on the way to it. Calls and jumps may lead anywhere.
    """
    changing = code.flow_changes
    control = code.control.take(changing)
    final = np.append(-1, changing[_IS_FINAL.take(control)])
    last = final[final.searchsorted(np.append(starts, len(code))[1:]) - 1]
    ends = np.where(last >= starts, code.address[last], NOT_ENCLOSED)
    if not len(starts):
        return ends

    firsts = changing.searchsorted(starts)
    edges = np.concatenate([[0], firsts, [len(changing)]])
    run = np.arange(-1, len(starts)).repeat(edges[1:] - edges[:-1])
    targets = code.flow_targets
    direct = control <= Control.CONDITIONAL.value
    stays = (targets >= code.address.take(starts).take(run)) & (targets <= ends.take(run))
    leaving = (direct & ~stays).nonzero()[0]
    run = run.take(leaving)
    ends[run[(run >= 0) & (changing.take(leaving) <= last.take(run))]] = NOT_ENCLOSED
    return ends
