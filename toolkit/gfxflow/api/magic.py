"""The ``%%amdgpu`` cell magic."""

from gfxflow.errors import Error

_MOST_GRAPHS = 6


def amdgpu(line: str, cell: str) -> None:
    """Assemble the cell, and show its graphs, its proof and its mistakes.

    ``%%amdgpu TARGET [NAME]`` also leaves the code object in the variable NAME.
    """
    from IPython import get_ipython
    from IPython.display import display

    from gfxflow.api.binary import assemble

    words = line.split()
    if len(words) not in (1, 2) or not all(word.isidentifier() for word in words[1:]):
        raise Error("%%amdgpu takes a target and perhaps a variable, as in %%amdgpu gfx942 obj")
    # The blank line stands for the magic's own, so that an error's line number is the cell's.
    obj = assemble(f"\n{cell}", words[0])
    shell = get_ipython()
    if shell and len(words) == 2:
        shell.user_ns[words[1]] = obj
    functions = obj._layout.functions
    if len(functions) > _MOST_GRAPHS:
        display(obj.call_graph(), obj.proof())  # type: ignore[no-untyped-call]
    else:
        display(*(obj._function(f).cfg() for f in functions), obj.proof())  # type: ignore[no-untyped-call]
    findings = obj.check(code=True)
    findings = findings[findings.address.notna() & (findings.severity != "note")]
    if len(findings):
        display(findings[["line", "severity", "code", "message"]])  # type: ignore[no-untyped-call]
