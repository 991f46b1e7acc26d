import copy
import warnings

import numpy as np


def counts_and_profile(obj, kernel, grid, block, args, route=None):
    """Return how often each block ran: by its counter, and by the original's profile."""
    with warnings.catch_warnings(action="ignore"):
        patched = obj.patch("count-blocks", route)
    table = patched.patches
    counters = np.zeros(len(table), np.uint64)
    variables = {table.variable.iloc[0]: counters}
    patched.function(kernel).run(grid, block, copy.deepcopy(args), variables=variables)
    profile = obj.function(kernel).run(grid, block, args).profile
    ran = dict(zip(profile.address, profile.executions, strict=True))
    assert counters.any()
    counted = dict(zip(table.address, counters[table.counter.tolist()].tolist(), strict=True))
    return counted, {address: ran.get(address, 0) for address in counted}
