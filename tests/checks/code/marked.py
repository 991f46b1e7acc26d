"""Programs whose faulty lines say so, as in `v_mov_b32 v0, v1 ; error missing-wait`."""

import re

import gfxflow

_MARK = re.compile(r"; (error|warning) ([a-z-]+)")


def messages(text: str, target: str, codes: tuple[str, ...] = ()) -> list[str]:
    """Hold the findings against the marks, and return their messages."""
    text += "" if ".amdhsa_kernel" in text else "\ns_endpgm"
    found = gfxflow.assemble(text, target).check(code=True)
    found = found[found.severity != "note"]
    found = found[found.address.notna() & (found.code.isin(codes) if codes else True)]
    marks = [
        (number, *mark)
        for number, line in enumerate(text.split("\n"), 1)
        for mark in _MARK.findall(line)
    ]
    assert sorted(zip(found.line, found.severity, found.code, strict=True)) == sorted(marks), (
        "\n".join(found.message)
    )
    return list(found.message)
