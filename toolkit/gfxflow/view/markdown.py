"""Pieces of Markdown in which text from a binary stays text."""

import re
from collections.abc import Iterable, Sequence

from gfxflow.view.text import printable

COMMENT_SIZE = 65_000  # a pull request's comment takes 65,536 characters


def code(text: str) -> str:
    r"""Make any text a code span in a table's cell, where it is no link, tag or mention.

    >>> print(code("a|b`c"))
    `` a\|b`c ``
    """
    # A backslash of the text's own must not pair up with the one that guards a bar.
    text = printable(text).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`" if text else ""


def words(text: str) -> str:
    """Leave plain words and numbers as they are, and make a code span of anything else."""
    return text if re.fullmatch(r"[A-Za-z0-9 ,;:+→-]*", text) else code(text)


def grid(
    columns: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    align: str = "---",
    most: int | None = None,
    size: int = COMMENT_SIZE,
) -> str:
    """Return a table of at most ``most`` rows and ``size`` characters, and count the rest."""
    rule = ["---", *[align] * (len(columns) - 1)]
    head, line, *lines = (f"| {' | '.join(row)} |" for row in (columns, rule, *rows))
    kept = []
    for text in lines[:most]:
        if (size := size - len(text) - 1) < 0:
            break
        kept.append(text)
    rest = f"\n\nAnd {len(lines) - len(kept):,} more." * (len(kept) < len(lines))
    return "\n".join([head, line, *kept]) + rest


def folded(summary: str, *parts: str) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *parts, "</details>"])
