"""A whole package on one screen, from headers, descriptors and metadata. Nothing is decoded."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import TYPE_CHECKING, Any, NamedTuple

from gfxflow.api.kernels import declared_rows, unread
from gfxflow.binary.containers.entry import EntryKind
from gfxflow.binary.elf.image import LINKER
from gfxflow.binary.names import demangle_all
from gfxflow.view.labels import name_labels
from gfxflow.view.text import clip, count, printable

if TYPE_CHECKING:
    from gfxflow.api.binary import Binary
    from gfxflow.api.code_object import CodeObject

Row = Mapping[str, Any]

_WORST = 3
_MOST_COMPILERS = 5
_LOW_SHARE = 4  # occupancy is low at this fraction of the target's most, or less
_WIDTH = 100
_INDENT = 15
_WORST_COLUMNS = (
    *("source", "target", "name", "address", "spills", "scratch", "dynamic_stack"),
    *("occupancy", "occupancy_limit"),
)


class _Concern(NamedTuple):
    """``applies`` gives None where that is not known. The worst kernel has the least ``rank``."""

    heading: str
    applies: Callable[[Row], bool | None]
    rank: Callable[[Row], tuple[float, ...]]
    figure: Callable[[Row], str]
    rule: str = ""


_CONCERNS = {
    "spills": _Concern(
        "spills",
        lambda k: None if k["spills"] is None else k["spills"] > 0,
        lambda k: (-k["spills"],),
        lambda k: count(k["spills"], "register"),
    ),
    "scratch": _Concern(
        "scratch",
        lambda k: k["scratch"] > 0 or k["dynamic_stack"],
        lambda k: (-k["scratch"],),
        lambda k: count(k["scratch"], "byte") + " or more" * k["dynamic_stack"],
    ),
    "low_occupancy": _Concern(
        "low occupancy",
        lambda k: None if k["share"] is None else k["share"] * _LOW_SHARE <= 1,
        lambda k: (k["share"], -(k["spills"] or 0)),
        lambda k: f"{count(k['occupancy'], 'wave')}, by {k['occupancy_limit']}",
        " with at most a quarter of the waves that a SIMD holds",
    ),
}


class ObjectFacts(NamedTuple):
    target: str
    size: int
    compiler: str
    kernels: list[dict[str, Any]]
    unread: list[str]


@dataclass(frozen=True, repr=False)
class BinarySummary:
    """``targets`` and ``compilers`` count objects; ``spills`` and the next two count kernels.

    For each of those three, ``unknown`` counts the kernels that could not be judged, and ``worst``
    lists the worst few. ``unread`` counts, by kind, the entries that the figures miss.
    """

    source: str
    objects: int
    kernels: int
    size: int
    targets: dict[str, int]
    compilers: dict[str, int]
    spills: int
    scratch: int
    low_occupancy: int
    unknown: dict[str, int]
    worst: dict[str, list[dict[str, Any]]]
    unread: dict[str, int]

    def __repr__(self) -> str:
        return self._text(wide=False)

    def _repr_html_(self) -> str:
        from gfxflow.api.records import Records
        from gfxflow.view import page

        facts: dict[str, object] = {"kernels": self.kernels, "code objects": self.objects}
        facts |= {"bytes": self.size, "spill": self.spills, "use scratch": self.scratch}
        facts |= {"have low occupancy": self.low_occupancy}
        facts |= {f"{kind}, not read": number for kind, number in self.unread.items()}
        sentences = [f"Built by {', '.join(_compilers(self.compilers, wide=False))}."]
        sentences += [
            f"{_CONCERNS[key].heading.capitalize()}: not known for {count(number, 'kernel')}."
            for key, number in self.unknown.items()
            if number
        ]
        worst = [
            (_CONCERNS[key].heading, _CONCERNS[key].figure(k), k["target"], k["demangled"])
            for key, kernels in self.worst.items()
            for k in kernels
        ]
        return page.card(
            "summary",
            self.source,
            " ".join(map(page.badge, self.targets)),
            page.paragraphs(sentences),
            Records.of("worst figure target demangled", worst).html(len(worst)),
            facts=facts,
            hint="binary.kernels()  ·  binary.grep(op=…)  ·  summary.worst",
        )

    def _text(self, wide: bool) -> str:
        held = f"{count(self.kernels, 'kernel')} in {count(self.objects, 'code object')}"
        lines = [f"{printable(self.source)}: {held}, {count(self.size, 'byte')}"]
        facts = {
            "targets": wrap(_targets(self.targets), _WIDTH - _INDENT, break_on_hyphens=False),
            "built by": _compilers(self.compilers, wide),
            "not read": [f"{number:,} {kind}" for kind, number in self.unread.items()],
        }
        for heading, texts in facts.items():
            lines += (f"{'' if n else heading:<{_INDENT}}{text}" for n, text in enumerate(texts))
        return "\n".join([*lines, *self._concerns(wide)])

    def _concerns(self, wide: bool) -> Iterator[str]:
        rows = [(_CONCERNS[key].figure(k), k) for key, worst in self.worst.items() for k in worst]
        figures = max((len(figure) for figure, _ in rows), default=0)
        targets = max((len(kernel["target"]) for _, kernel in rows), default=0)
        names = [kernel["demangled"] for _, kernel in rows]
        room = max(_WIDTH - figures - targets - 6, 40)
        labels = iter(map(printable, names) if wide else name_labels(names, room))
        for key, concern in _CONCERNS.items():
            unknown = f"; not known for {self.unknown[key]:,}" if self.unknown[key] else ""
            number = count(getattr(self, key), "kernel")
            yield f"{concern.heading:<{_INDENT}}{number}{concern.rule}{unknown}"
            for kernel in self.worst[key]:
                figure, where = concern.figure(kernel), f"  {printable(kernel['source'])}" * wide
                yield f"  {figure:<{figures}}  {kernel['target']:<{targets}}  {next(labels)}{where}"


def object_facts(obj: CodeObject, lds: int | None = None) -> ObjectFacts:
    traits, place = obj._image.target.traits, {"source": obj.source, "target": obj.target}
    kernels = [
        place | row | {"share": row["occupancy"] / traits.waves_per_simd if traits else None}
        for row in declared_rows(obj, lds=lds)
    ]
    return ObjectFacts(obj.target, len(obj.data), obj._compiler, kernels, unread(obj, lds))


def summarize(binary: Binary, objects: Sequence[ObjectFacts]) -> BinarySummary:
    kernels = [kernel for facts in objects for kernel in facts.kernels]
    counts, unknown, worst = [], {}, {}
    for key, concern in _CONCERNS.items():
        verdicts = list(map(concern.applies, kernels))
        affected = [kernel for kernel, verdict in zip(kernels, verdicts, strict=True) if verdict]
        counts.append(len(affected))
        unknown[key], worst[key] = verdicts.count(None), _worst(sorted(affected, key=concern.rank))
    by_target = Counter(facts.target for facts in objects)
    kinds = Counter(entry.kind.value for entry in binary._entries)
    kinds[EntryKind.UNREADABLE.value] += kinds.pop(EntryKind.CODE_OBJECT.value, 0) - len(objects)
    kinds["partly damaged"] = sum(bool(facts.unread) for facts in objects)
    spills, scratch, low_occupancy = counts
    return BinarySummary(
        binary.source,
        len(objects),
        len(kernels),
        sum(facts.size for facts in objects),
        {target: by_target[target] for target in binary.targets if target in by_target},
        dict(Counter(facts.compiler for facts in objects).most_common()),
        *(spills, scratch, low_occupancy, unknown, worst, dict(+kinds)),
    )


def _worst(ranked: Sequence[Row]) -> list[dict[str, Any]]:
    """Name each kernel once, on the target where it does worst."""
    first: dict[str, Row] = {}
    for kernel in ranked:
        if len(first) < _WORST:
            first.setdefault(kernel["name"], kernel)
    return [
        {column: kernel[column] for column in _WORST_COLUMNS} | {"demangled": name}
        for kernel, name in zip(first.values(), demangle_all(first), strict=True)
    ]


def _targets(targets: Mapping[str, int]) -> str:
    """The counts are left out where all are equal."""
    if len(set(targets.values())) == 1:
        return ", ".join(targets)
    return ", ".join(f"{target} ({number:,})" for target, number in targets.items())


def _compilers(compilers: Mapping[str, int], wide: bool) -> list[str]:
    shown: Counter[str] = Counter()
    for name, number in compilers.items():
        short = clip(re.sub(r" \(.*", "", name).replace(LINKER, "linker "), 40)
        shown[printable(name if wide else short)] += number
    texts = [f"{name} ({n:,})" if len(shown) > 1 else name for name, n in shown.most_common()]
    if wide or len(texts) <= _MOST_COMPILERS + 1:
        return texts
    return [*texts[:_MOST_COMPILERS], f"and {len(texts) - _MOST_COMPILERS:,} more"]
