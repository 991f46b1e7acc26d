"""Picking instructions out of a whole object."""

import re
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instructions import Instructions

_ENCODING = re.compile(r"(_e32|_e64|_dpp|_sdwa)+$|(?<=^v_)dual_")


def with_op(code: Instructions, glob: str) -> NDArray[np.bool_]:
    """Mark the instructions whose operation or mnemonic fits, or that of a half of a dual one."""
    forms = code.form
    examples = np.full(forms.max(initial=0) + 1, -1)
    examples[forms] = np.arange(len(code))
    fits = np.zeros(len(examples), np.bool_)
    for form in np.flatnonzero(examples >= 0).tolist():
        whole = code.at(examples.item(form))
        names = [name for part in (whole, *whole.parts) for name in (part.op, part.mnemonic)]
        names += [_ENCODING.sub("", name) for name in names]
        fits[form] = any(fnmatchcase(name, glob.lower()) for name in names)
    return fits.take(forms)
