"""The table of which host functions launch which kernel."""

import warnings
from collections.abc import Sequence

from gfxflow.api.records import Records
from gfxflow.binary.containers.entry import FoundObject, InputWarning
from gfxflow.binary.host.launchers import find_launchers
from gfxflow.binary.names import demangle_all
from gfxflow.binary.records import located
from gfxflow.errors import Error, UnsupportedError

_COLUMNS = "source kernel demangled handle use function function_demangled address site"


def launcher_records(source: str, entries: Sequence[FoundObject]) -> Records:
    """Raise if no host can be read. Where others can, one that cannot gives a warning."""
    hosts = dict.fromkeys(entry.host for entry in entries if entry.host)
    if not hosts:
        with located(source):
            raise UnsupportedError("launchers are in a host library or program, and here is none")
    found, errors = [], []
    for host in hosts:
        try:
            with located(host.source):
                found += [(host.source, row) for row in find_launchers(host.blob.read())]
        except Error as error:
            errors.append(error)
    if len(errors) == len(hosts):
        raise errors[0]
    for failure in errors:
        warnings.warn(str(failure), InputWarning, stacklevel=3)
    names = [
        name
        for _, row in found
        for name in (row.kernel, row.function and row.function.name)
        if name
    ]
    demangled = dict(zip(names, demangle_all(names), strict=True))
    rows = []
    for place, (kernel, handle, use, function, site) in found:
        caller = (
            (function.name, demangled[function.name], function.address) if function else (None,) * 3
        )
        rows.append((place, kernel, demangled[kernel], handle, use.value, *caller, site))
    return Records.of(_COLUMNS, rows)
