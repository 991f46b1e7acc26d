"""Long names and paths, shortened to what tells them apart from the others in a table."""

import base64
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from gfxflow.view.text import bare_name, clip, clip_start, printable, shorten

_TAG = re.compile(r"#[a-z2-7]{6}$")
_TAG_WIDTH = 7
_SCOPE = re.compile(r"\(anonymous namespace\)::|\b\w+::")
_ARGUMENT = re.compile(r"[^<>(), :][^<>(),]*")
_STEP = re.compile(r".*?(?:/|::)")
_WORD = re.compile(r"[^_/:.\-(), ]+")


class _Parting(NamedTuple):
    """``share`` is how many of those that were alike up to a word have that word too."""

    share: float
    position: int
    word: str


def name_labels(names: Sequence[str], width: int) -> list[str]:
    """Fit demangled names to a width. One that may be mistaken ends in a tag, a hash of the whole.

    >>> name = "void lib::detail::sort<lib::config<256, 4>, {0}, lib::less<{0}>>({0}*, int)"
    >>> name_labels([name.format("float"), name.format("short"), "fill(int*)"], 40)
    ['sort<…float…>#enhujp', 'sort<…short…>#bbymqn', 'fill(int*)']
    """
    short = {name: shorten(name, width) for name in dict.fromkeys(names)}
    uses = Counter(short.values())
    families: dict[tuple[str, bool], list[str]] = defaultdict(list)
    room = width - _TAG_WIDTH
    for name, text in short.items():
        if len(printable(name)) > width and not (_lacks_parameters(text) and uses[text] == 1):
            stem = bare_name(name).rpartition("::")[2]
            # Generated names hold their parameters between underscores.
            is_generated = "<" not in name and len(stem) + 3 > room
            first = _WORD.search(stem) if is_generated else None
            families[stem[: first.end()] if first else stem, is_generated].append(name)
    for (stem, is_generated), family in families.items():
        texts = [shorten(name, room) for name in family]
        if len(set(texts)) < len(texts) or (len(texts) > 1 and any(map(_is_cut, texts))):
            texts = _by_differences(stem, is_generated, family, room)
        short |= {name: text + _tag(name) for name, text in zip(family, texts, strict=True)}
    return [short[name] for name in names]


def unscoped(name: str) -> str:
    """Return a demangled name without scopes and parameters.

    >>> unscoped("void a::fill<std::complex<float>>(int*)")
    'fill<complex<float>>'
    """
    return _SCOPE.sub("", name).removeprefix("void ").partition("(")[0]


def labelled(label: str, name: str) -> bool:
    """Whether a shortened name, or its tag alone, may stand for a demangled name."""
    if tag := _TAG.search(label):
        return tag[0] == _tag(name)
    if "…" not in label:
        return label == unscoped(name)
    if _lacks_parameters(label):
        return shorten(name, len(label)) == label
    at = 0  # a notebook's pictures and card titles cut names short with no tag
    for word in re.findall(r"\w+", label):
        if (at := name.find(word, at)) < 0:
            return False
        at += len(word)
    return True


def without_target(source: str, target: str | None) -> str:
    """Return a source, less a last step that only repeats its target."""
    return source.removesuffix(f"::{target}")


def source_labels(sources: Sequence[str], width: int) -> list[str]:
    """Fit sources to a width, without the folders and containers that all of them share.

    >>> source_labels(["a.whl::lib/x.so::0", "a.whl::lib/y.so::0"], 20)
    ['…x.so::0', '…y.so::0']
    """
    distinct = list(dict.fromkeys(sources))
    # A bundle's number says little without the name of its file.
    folders = [_STEP.findall(re.sub(r"(::\d+)+$", "", source)) for source in distinct]
    shared = takewhile(lambda steps: len(set(steps)) == 1, zip(*folders, strict=False))
    start = sum(len(steps[0]) for steps in shared)
    texts = ["…" * bool(start) + printable(source[start:]) for source in distinct]
    short = {source: clip(text, width) for source, text in zip(distinct, texts, strict=True)}
    if len(set(short.values())) < len(short):
        parts = _differences([_WORD.findall(source[start:]) for source in distinct])
        for source, text, part in zip(distinct, texts, parts, strict=True):
            if part and len(text) > width:
                short[source] = _run(part, "_", width)
    return [short[source] for source in sources]


def _tag(name: str) -> str:
    """Thirty bits, so that even a library's thousands of names are unlikely to share one."""
    checksum = zlib.crc32(name.encode(errors="backslashreplace")).to_bytes(4)
    return "#" + base64.b32encode(checksum).decode().lower()[: _TAG_WIDTH - 1]


def _lacks_parameters(text: str) -> bool:
    """Whether nothing else was left out of a name."""
    return text.endswith("(…)") and text.count("…") == 1


def _is_cut(text: str) -> bool:
    """Whether more than scopes and parameters was left out of a name."""
    return "…" in text.removeprefix("…::").removesuffix("(…)")


def _by_differences(stem: str, is_generated: bool, family: list[str], width: int) -> list[str]:
    if is_generated:
        parts = _differences([_WORD.findall(name) for name in family])
        return [_abridged(stem, "{}", "_", part, width) for part in parts]
    parts = _differences([_arguments(name) for name in family])
    frames = ["<{}>" if "<" in name else "({})" for name in family]
    return [_abridged(stem, f, ", ", part, width) for f, part in zip(frames, parts, strict=True)]


def _arguments(name: str) -> list[str]:
    return [
        bare_name(name).rpartition("::")[0],
        *_ARGUMENT.findall(_SCOPE.sub("", name).replace("unsigned ", "u")),
    ]


def _differences(sequences: Sequence[list[str]]) -> list[list[_Parting]]:
    """Return the words at which each sequence parts from others that began alike."""
    found: list[list[_Parting]] = [[] for _ in sequences]
    pending = [(0, list(range(len(sequences))))]
    while pending:
        position, alike = pending.pop()
        branches: dict[str | None, list[int]] = defaultdict(list)
        for number in alike:
            words = sequences[number]
            branches[words[position] if position < len(words) else None].append(number)
        for word, numbers in branches.items():
            if word and len(branches) > 1:
                for number in numbers:
                    found[number].append(_Parting(len(numbers) / len(alike), position, word))
            if word is not None and len(numbers) > 1:
                pending.append((position + 1, numbers))
    return found


def _run(partings: list[_Parting], separator: str, width: int) -> str:
    """Join as many words as fit. Those that set a name apart from the fewest others go first."""
    kept = {parting.position: parting.word for parting in sorted(partings)[:width]}
    while True:
        words = ((separator if at - 1 in kept else "…") + kept[at] for at in sorted(kept))
        text = "".join(words) + "…"
        if len(text) <= width or len(kept) < 2:
            return clip(printable(text), width)
        kept.popitem()


def _abridged(stem: str, frame: str, separator: str, partings: list[_Parting], width: int) -> str:
    """The stem gives up to half the width, from its start: libraries repeat their prefixes."""
    room = width - len(frame.format(""))
    inside = _run(partings, separator, room - min(len(stem), room // 2))
    return clip_start(printable(stem), room - len(inside)) + frame.format(inside)
