"""Finds the style in which LLVM prints a wide immediate."""

import itertools
import random
import re

from gfxflow.isa.tables.immediates import STYLES
from gfxflow.isa.tables.pieces import Number, Spec
from tools.isagen.corrections import may_garble_dpp
from tools.isagen.subject import LearningError, Subject, positions

# Where a style takes symbolic names from LLVM: the values to look at, and the name in the text.
_NAMES = {
    "hardware_register": (64, r"HW_REG\w+"),
    "message": (256, r"sendmsg\([A-Z].*"),
    "message_with_operation": (1024, r"sendmsg\([A-Z].*"),
    "version": (256, r"UC_VERSION\w+"),
}


def learn_number(subject: Subject, key: str, mask: int) -> Spec:
    """Describe token ``key``, which depends on the bits of ``mask`` alone."""
    shift = positions(mask)[0]
    width = mask.bit_length() - shift
    selected = list(range(shift, shift + width))
    generator = random.Random(0)
    values = [0, 1, 15, 16, 64, 65, *(-n & (1 << width) - 1 for n in (1, 16, 17))]
    values += [1 << bit for bit in range(width)] + [generator.getrandbits(width) for _ in range(24)]
    values = [
        v for v in values if not v >> width and not may_garble_dpp(subject.opcode.name, v << 8)
    ]

    def observe(values: list[int] | range) -> dict[int, str]:
        readings = subject.vary(subject.base, selected, values)
        return {v: r.tokens.get(key, "") for v, r in zip(values, readings, strict=True) if r}

    observed = observe(values)
    prefix = re.match(r" *(\w+:)?", observed[1 << width - 1])[0]
    if "(" in "".join(observed.values()):
        observed |= observe(range(min(1024, 1 << width)))
        observed |= observe([generator.getrandbits(width) for _ in range(400)])
    for style, signed in itertools.product(STYLES, (False, True)):
        spec: Spec = {"field": [shift, width], "prefix": prefix, "style": style}
        if signed:
            spec["signed"] = True
        if observed.get(0) == "":
            spec["optional"] = True
        if style in _NAMES:
            count, pattern = _NAMES[style]
            found = {v: re.search(pattern, t) for v, t in observe(range(count)).items()}
            spec["names"] = {str(value): match[0] for value, match in found.items() if match}
        piece = Number(spec)
        if all(piece.render(value << shift) == text for value, text in observed.items()):
            return spec
    raise LearningError(f"no style fits {list(observed.items())[:40]}")
