"""The examples in the README and the docs run, and print what the pages say.

A `python` block is run after the earlier ones of its page, as a doctest if it has prompts. In a
`console` block each `$ gfxflow` line is run, and `...` in its output stands for anything.
"""

import doctest
import re
import shlex
from pathlib import Path

import click
import pytest

import gfxflow
from gfxflow.cli.main import COMMANDS, cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def examples(page: Path) -> list[tuple[str, str]]:
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_of_a_page(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in examples(page):
        if language == "console":
            for line, expected in re.findall(r"^\$ gfxflow (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                _, out, err = run(*shlex.split(line, comments=True))
                assert doctest.OutputChecker().check_output(expected, out + err, FLAGS), out + err
        elif block.startswith(">>>"):
            test, report = doctest.DocTestParser().get_doctest(block, {}, page.name, None, 0), []
            test.globs = names
            doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
            assert not report, "".join(report)
        else:
            exec(compile(block, page.name, "exec"), names)
            run("--version")  # takes what the block has printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_names_every_command_and_option():
    text = (ROOT / "docs" / "commands.md").read_text("utf-8")
    for name in COMMANDS:
        options = cli.get_command(click.Context(cli), name).params
        words = [f"gfxflow {name}", *(o for p in options for o in p.opts if o.startswith("--"))]
        assert [word for word in words if word not in text] == []


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in [*gfxflow.__all__, "Explorer"]:
        thing = getattr(gfxflow, name)
        members = [m for m in vars(thing) if m[0] != "_"] if isinstance(thing, type) else []
        assert [word for word in (name, *members) if not re.search(rf"\b{word}\b", text)] == []
