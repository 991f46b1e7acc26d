"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

source = click.argument("source")
target = click.option(
    "-t", "--target", metavar="TARGET", help="Only code for this target, such as gfx942."
)
function = click.option(
    "-f",
    "--function",
    metavar="NAME",
    help="A symbol, a part of the demangled name, or an address in the function.",
)
unfold = click.option(
    "--unfold", is_flag=True, help="Draw every block and instruction, however many."
)
output = click.option(
    "-o", "--output", metavar="FILE", help="Write to FILE instead of standard output."
)
markdown = click.option(
    "--markdown", is_flag=True, help="Print a report for a pull request, as -o X.md does."
)


def folder(text: str) -> Callable[[Command], Command]:
    """Return ``-o DIR``."""

    def check(ctx: click.Context, option: click.Parameter, path: str) -> str:
        if path == "-":  # a folder of that name would hide standard input from later commands
            raise click.BadParameter("a folder cannot go to standard output")
        return path

    return click.option("-o", "--output", metavar="DIR", required=True, callback=check, help=text)


def wants_markdown(markdown: bool, form: str | None, output: str | None) -> bool:
    if markdown and form:
        raise click.UsageError(f"--markdown and --{form} exclude each other")
    return markdown or (not form and (output or "").lower().endswith(".md"))


def formats(command: Command) -> Command:
    """Add ``--json`` and ``--csv``, which set the parameter ``form``; it is None for text."""

    def choose(ctx: click.Context, option: click.Parameter, given: bool) -> None:
        if given and ctx.params.get("form"):
            ctx.fail("--json and --csv exclude each other")
        ctx.params["form"] = option.name if given else ctx.params.get("form")

    for name, text in (("--csv", "Print CSV."), ("--json", "Print a JSON list of records.")):
        flag = click.option(name, is_flag=True, expose_value=False, callback=choose, help=text)
        command = flag(command)
    return command
