"""Runs of code that control cannot leave, found without following any path."""

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

NOT_ENCLOSED = -1


def enclosed_ends(code: Instructions, starts: Indices) -> Indices:
    """For each sorted start, return an address before the next that control cannot get past.

    It is that of the last instruction that does not fall through. It is `NOT_ENCLOSED` if there
    is none, or if there is a call, an indirect jump or a branch out on the way to it.
    """
    changing = (code.control != 0).nonzero()[0]
    control = code.control[changing]
    final = np.append(-1, changing[(control == Control.END) | (control == Control.BRANCH)])
    last = final[final.searchsorted(np.append(starts, len(code))[1:]) - 1]
    ends = np.where(last >= starts, code.address[last], NOT_ENCLOSED)
    if not len(starts):
        return ends

    run = starts.searchsorted(changing, side="right") - 1
    targets = code.branch_targets(changing)
    direct = (control == Control.BRANCH) | (control == Control.CONDITIONAL)
    stays = direct & (targets >= code.address[starts][run]) & (targets <= ends[run])
    stays |= (control == Control.END) | (control == Control.INVALID)
    ends[run[~stays & (run >= 0) & (changing <= last[run])]] = NOT_ENCLOSED
    return ends
