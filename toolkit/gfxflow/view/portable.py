"""Our HTML in the few elements that Jupyter's sanitisers let through.

JupyterLab's export prints any other tag as text, and a style sheet with it. An untrusted notebook
loses style sheets too, but keeps ``style`` attributes.
"""

import html
import re
from functools import cache
from html.parser import HTMLParser

# MathJax 2 and 3 would set the b of a$b$c as mathematics.
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"

_STAND_INS = {"p": "div", "small": "span", "th": "td", "thead": "", "tbody": ""}
_SHEET = re.compile(r"<style>(.*?)</style>", re.DOTALL)
_SIMPLE_SELECTOR = re.compile(r"[\w. -]+")

_Element = frozenset[str]  # its tag, and each class with a dot before it


def portable(markup: str) -> str:
    """Move the style sheets into the elements. Only tag, class and descendant selectors count.

    >>> print(portable('<style>.a b{color:red}</style><p class="a"><b>x</b></p>'))
    <div class="tex2jax_ignore mathjax_ignore"><div class="a"><b style="color:red">x</b></div></div>
    """
    writer = _Writer("".join(_SHEET.findall(markup)))
    writer.feed(_SHEET.sub("", markup))
    writer.close()
    return f'<div class="{NO_MATHEMATICS}">{"".join(writer.parts)}</div>'


class _Writer(HTMLParser):
    def __init__(self, sheet: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._sheet = sheet
        self._open: list[_Element] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        classes = (f".{name}" for name in values.get("class", "").split())
        self._open.append(frozenset([tag, *classes]))
        styles = _style(self._sheet, tuple(self._open)), values.get("style", "")
        values["style"] = ";".join(filter(None, styles))
        spelled = "".join(f' {k}="{html.escape(value)}"' for k, value in values.items() if value)
        if tag := _STAND_INS.get(tag, tag):
            self.parts.append(f"<{tag}{spelled}>")

    def handle_endtag(self, tag: str) -> None:
        self._open.pop()
        if tag := _STAND_INS.get(tag, tag):
            self.parts.append(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        self.parts.append(html.escape(data))


@cache
def _style(sheet: str, path: tuple[_Element, ...]) -> str:
    declarations: dict[str, str] = {}
    for selector, body in _rules(sheet):
        ancestors = iter(path[:-1])
        if selector[-1] <= path[-1] and all(any(s <= a for a in ancestors) for s in selector[:-1]):
            declarations |= {text.partition(":")[0]: text for text in body.split(";") if text}
    declarations.pop("color-scheme", None)  # the notebook's own is inherited
    return ";".join(declarations.values())


@cache
def _rules(sheet: str) -> list[tuple[list[_Element], str]]:
    """Return the rules, the most specific last."""
    sheet = re.sub(r"@[^{}]*\{(?:[^{}]*\{[^{}]*\})*\}", "", sheet)
    rules = [
        (selector, body)
        for selectors, body in re.findall(r"([^{}]+)\{([^{}]*)\}", sheet)
        for selector in selectors.split(",")
        if _SIMPLE_SELECTOR.fullmatch(selector)
    ]
    rules.sort(key=lambda rule: (rule[0].count("."), len(rule[0].split())))
    return [
        ([frozenset(re.findall(r"\.?[\w-]+", step)) for step in selector.split()], body)
        for selector, body in rules
    ]
