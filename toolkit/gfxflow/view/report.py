"""A function's report, for a terminal, a notebook or a browser."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from textwrap import fill
from typing import Any

from gfxflow.view.text import count, escape, listed, printable, shorten

Record = Mapping[str, Any]

MOST_LOOPS, MOST_FINDINGS = 4, 6
_MOST_ADDRESSES = 4
_WIDTH = 100
_SAVINGS = {"vgprs": "vector register", "sgprs": "SGPR", "lds": "byte"}
_HEADINGS = (
    *("loop", "depth", "weight", "instructions", "cycles", "busiest", "matrix"),
    *("global B", "LDS B", "scratch B", "spills"),
)


def savings_text(savings: Mapping[str, int]) -> str:
    """
    >>> savings_text({"vgprs": 4, "lds": 1024})
    'saving 4 vector registers and 1,024 bytes of LDS would buy another wave'
    """
    parts = [count(n, _SAVINGS[name]) + " of LDS" * (name == "lds") for name, n in savings.items()]
    return f"saving {' and '.join(parts)} would buy another wave" * bool(parts)


def report_text(record: Record) -> str:
    facts = ", ".join(f"{value:,} {name}" for name, value in _facts(record).items())
    lines = [printable(f"{shorten(record['demangled'], _WIDTH - 16)} on {record['target']}")]
    lines += [fill(each, _WIDTH) for each in (facts, *_sentences(record))]
    if record["loops"]:
        rows = [_HEADINGS, *map(_loop_cells, record["loops"][:MOST_LOOPS])]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)]
        lines += [fill(each, _WIDTH) for each in _loop_notes(record)]
    lines.append("")
    for number, finding in enumerate(record["findings"][:MOST_FINDINGS], 1):
        text = f"{number}. {_sentence(finding['message'])} {_places(finding)}"
        lines.append(fill(text, _WIDTH, subsequent_indent="   "))
    return "\n".join([*lines, *_closing(record)]).rstrip()


def report_card(record: Record, for_page: bool) -> str:
    from gfxflow.view import page
    from gfxflow.view.scene import Hue

    def row(cells: tuple[str, ...], tag: str, style: str) -> str:
        opening = f'<{tag} class="{style}" style="padding:3px 8px">'
        return f"<tr>{''.join(f'{opening}{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    loops = row(_HEADINGS, "th", "gf-heading gf-number") + "".join(
        row(_loop_cells(loop), "td", "gf-number") for loop in record["loops"][:MOST_LOOPS]
    )
    findings = "".join(
        f"<li><p>{page.badge(each['code'], Hue.BLUE if each['code'] == 'bound' else Hue.AMBER)} "
        f"{escape(_sentence(each['message']))} "
        f'<span class="gf-missing">{_places(each)}</span></p></li>'
        for each in record["findings"][:MOST_FINDINGS]
    )
    notes = page.paragraphs(_loop_notes(record) if record["loops"] else ())
    table = f'<table class="gf-table">{loops}</table>{notes}'
    return page.card(
        "report",
        record["demangled"],
        page.paragraphs(_sentences(record)),
        table * bool(record["loops"]),
        f"<ol>{findings}</ol>" * bool(findings),
        page.paragraphs(_closing(record)),
        badges=[page.badge(record["target"], Hue.BLUE)],
        facts=_facts(record),
        hint=""
        if for_page
        else "report.findings  ·  fn.waits()  ·  fn.memory()  ·  fn.live(address)",
        for_page=for_page,
    )


def report_page(record: Record) -> str:
    from gfxflow.view.page import document

    return document(f"Report: {shorten(record['demangled'])}", report_card(record, for_page=True))


def _facts(record: Record) -> dict[str, int]:
    known = record["resources"]
    names = {"instructions": "instructions", "vgprs": "vector registers", "sgprs": "SGPRs"}
    names |= {"lds": "bytes of LDS", "scratch": "bytes of scratch", "occupancy": "waves per SIMD"}
    names["occupancy"] = "wave per SIMD" if known.get("occupancy") == 1 else names["occupancy"]
    return {label: known[key] for key, label in names.items() if known.get(key) is not None}


def _sentences(record: Record) -> Iterator[str]:
    known = record["resources"]
    if limit := known.get("occupancy_limit"):
        savings = savings_text(record["headroom"])
        cause = (
            f"Occupancy is limited by {limit.replace('+', ' and ')}{'; ' * bool(savings)}{savings}."
        )
        yield "Occupancy is the most that the hardware allows." if limit == "hardware" else cause
    live = count(known["peak_vectors"], "vector register")
    yield f"At the peak, {known['peak_address']:#x}, it has {live} live."


def _loop_cells(loop: Record) -> tuple[str, ...]:
    cycles, share = loop["cycles"], loop["matrix_share"]
    counts = (loop[name] for name in ("global_bytes", "lds_bytes", "scratch_bytes", "spills"))
    return (
        *(f"{loop['header']:#x}", str(loop["depth"]), f"{loop['weight']:.0%}"),
        *(f"{loop['instructions']:,}", "" if cycles is None else f"≥ {cycles:,.0f}"),
        *(loop["busiest"] or "", f"{share:.0%}" if share else ""),
        *(f"{each:,}" for each in counts),
    )


def _loop_notes(record: Record) -> Iterator[str]:
    if (more := len(record["loops"]) - MOST_LOOPS) > 0:
        yield f"And {count(more, 'lighter loop')}."
    yield f"The main loop's commonest operations are {', '.join(record['loops'][0]['common_ops'])}."
    yield (
        f"Weights go by {record['weights']}. Bytes are one lane's in one turn. "
        "Cycles are a lower bound on one wave's issue, not a timing."
    )


def _places(finding: Record) -> str:
    addresses = [f"{address:#x}" for address in finding["addresses"]]
    is_named = len(addresses) == 1 and addresses[0] in finding["message"]
    return "" if is_named or not addresses else f"({listed(addresses, _MOST_ADDRESSES)})"


def _sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:]}."


def _closing(record: Record) -> Iterator[str]:
    if not record["findings"]:
        yield "Nothing stands out."
    elif (more := len(record["findings"]) - MOST_FINDINGS) > 0:
        yield f"And {count(more, 'lesser finding')}."
    for part, why in record["left_out"].items():
        yield f"Left out: {part}, since {why}."
