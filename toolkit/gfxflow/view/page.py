"""HTML: whole pages, and the cards that objects show in a notebook."""

from collections.abc import Iterable, Mapping
from itertools import chain, repeat

from gfxflow.view.portable import portable
from gfxflow.view.scene import VERDICT_HUES, Hue
from gfxflow.view.text import escape, shorten
from gfxflow.view.theme import VERDICT_SIGNS, adaptive, stylesheet


def document(title: str, body: str) -> str:
    """Wrap HTML in a page that loads nothing else."""
    return (
        '<!doctype html>\n<html lang="en" class="gf gf-page">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n'
        f"<style>{stylesheet('card.css')}</style>\n<body>\n{body}\n</body>\n</html>\n"
    )


def name(text: str, width: int = 72) -> str:
    """Return a name, shortened if need be, with the whole of it on hover."""
    short = shorten(text, width)
    return escape(text) if short == text else f'<span title="{escape(text)}">{escape(short)}</span>'


def badge(text: str, hue: Hue = Hue.GREY) -> str:
    return f'<span class="gf-badge gf-{hue}">{escape(text)}</span>'


def verdict_badge(verdict: str) -> str:
    return badge(f"{VERDICT_SIGNS[verdict]} {verdict}", VERDICT_HUES[verdict])


def paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def shares(counts: Mapping[str, int]) -> str:
    """Return a bar cut in proportion to some counts, the largest first, with its key."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    hues = chain(("blue", "yellow", "green", "purple", "red"), repeat("muted"))
    bar = key = ""
    for (label, number), hue in zip(ranked, hues, strict=False):
        paint = f"background:{adaptive(hue)}"
        bar += f'<i style="flex:{number};{paint}" title="{escape(label)}"></i>'
        key += f'<span><i style="{paint}"></i>{escape(label)} {number:,}</span> '
    return f'<div class="gf-bar">{bar}</div><div class="gf-key">{key}</div>'


def card(
    kind: str,
    title: str,
    *parts: str,
    badges: Iterable[str] = (),
    facts: Mapping[str, object] | None = None,
    hint: str = "",
    for_page: bool = False,
) -> str:
    """Return a heading, figures and a hint at what to try, around ``parts``.

    ``parts`` and ``badges`` are HTML; the rest is text. Only ``for_page`` keeps style sheets.
    """
    figures = "".join(
        f"<div><b>{f'{value:,}' if isinstance(value, int) else escape(str(value))}</b> "
        f"<span>{escape(label)}</span></div> "
        for label, value in (facts or {}).items()
        if value is not None
    )
    markup = (
        f'<div class="gf gf-card"><style>{stylesheet("card.css")}</style>'
        f'<div class="gf-head"><span class="gf-kind">{escape(kind)}</span> '
        f"<b>{name(title, 90)}</b> {' '.join(badges)}</div>"
        + (f'<div class="gf-facts">{figures}</div>' if figures else "")
        + "".join(f'<div class="gf-part">{part}</div>' for part in parts if part)
        + (f'<div class="gf-hint">{escape(hint)}</div>' if hint else "")
        + "</div>"
    )
    return markup if for_page else portable(markup)
