"""Cuts LLVM's text into tokens with stable keys, and reads register names."""

import functools
import re

from gfxflow.machine import registers

SECOND_MNEMONIC = "::"
_WORD = re.compile(r"(,? *)((?:[^ ,/(\[]++|/\*.*?\*/|\([^)]*\)|(?<=[\w:])\[[^\]]*\]|[^ ,])+)")
_DPP = re.compile(r"quad_perm|wave_|row_(?!mask)|dpp8|/\*(?!.*cache)")
_REGISTER = re.compile(r"(s|v|a|ttmp)(?:(\d+)|\[(\d+):(\d+)\])(?:\.[lh])?")
_FILES = {"s": 0, "v": registers.VGPR0, "a": registers.AGPR0, "ttmp": registers.TTMP0}
_NAMED = {name: (number, 1) for number, name in registers.SPECIAL_NAMES.items()}
_NAMED |= {n.removesuffix("_lo"): (r, 2) for n, (r, _) in _NAMED.items() if n.endswith("_lo")}
_NAMED["flat_scr"] = _NAMED["flat_scratch"]
STATUS_SOURCES = {
    "src_scc": _NAMED["scc"],
    "src_vccz": _NAMED["vcc"],
    "src_execz": _NAMED["exec"],
    "src_lds_direct": _NAMED["m0"],
}


def tokenize(text: str, has_operands: bool, whole: bool) -> dict[str, str]:
    """Split what follows the mnemonic. The values, joined, give it back.

    An operand's key is its position, "1", or "1.2" within a list; the punctuation before it has
    the key "1<". A modifier's key is its name. With ``whole``, all of it is one operand.

    >>> tokenize("ds_read_b32 v1, v2 offset:4", True, False)
    {'0<': ' ', '0': 'v1', '1<': ', ', '1': 'v2', 'offset': ' offset:4'}
    """
    mnemonic, _, rest = text.partition(" ")
    if whole:
        return {"0": text[len(mnemonic) :]} if rest else {}
    words = _WORD.findall(text, len(mnemonic))
    tokens: dict[str, str] = {}
    position, item, first = -1, 0, 0
    for index, (lead, word) in enumerate(words):
        if word == SECOND_MNEMONIC:
            tokens[SECOND_MNEMONIC], first = "", index + 2
        elif index < first:
            continue
        elif (
            lead[:1] == ","
            or (index == first and has_operands)
            or (index + 1 < len(words) and words[index + 1][0][:1] == ",")
        ):
            position += not item
            key = f"{position}.{item}" if item else str(position)
            if word[0] == "[":
                lead, word, item = lead + "[", word[1:], 1
            elif item:
                item += 1
            tokens[key + "<"], tokens[key] = lead, word
            if item and word.count("]") > word.count("["):
                tokens[key], tokens[f"{position}>"], item = word[:-1], "]", 0
        else:
            if index == 0 and lead == "  ":  # the first space belongs to no modifier
                tokens["0<"] = lead = " "
            key = _modifier_key(word)
            tokens[key] = tokens.get(key, "") + lead + word
    return tokens


@functools.cache
def _modifier_key(word: str) -> str:
    if _DPP.match(word):
        return "dpp"
    name = word.partition(":")[0]
    return {"mul": "omod", "div": "omod"}.get(name, "note" if name.startswith("/*") else name)


def is_operand(key: str) -> bool:
    return key[0].isdigit() and key[-1].isdigit()


def is_modifier(key: str) -> bool:
    return key[0].isalpha()


def unwrap(token: str) -> str:
    """Remove neg, abs and sext from around a register."""
    if token.startswith("sext("):
        token = token[5:-1]
    if token[:1] == "-" and not token[1].isdigit():
        token = token[1:]
    return token.strip("|")


@functools.cache
def parse_register(name: str) -> tuple[int, int] | None:
    """Return the first register and the count, or None if this is no register."""
    if match := _REGISTER.fullmatch(name):
        file, single, first, last = match.groups()
        return _FILES[file] + int(single or first), 1 if single else int(last) - int(first) + 1
    return _NAMED.get(name)
