"""The ``gfxflow`` command: its subcommands, errors and exit status."""

import copy
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import click

import gfxflow
from gfxflow.cli.output import BAD_INPUT, warn

# Each is the function `command` of the module of its name, imported only when it is run.
COMMANDS = (
    "ls",
    "kernels",
    "summary",
    "grep",
    "disasm",
    "cfg",
    "report",
    "prove",
    "check",
    "scan",
    "compare",
    "diff",
    "bitwise",
    "run",
    "patch",
    "lift",
    "extract",
    "lab",
)

_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            ctx.fail(f"no command {cmd_name!r}; choose from {', '.join(COMMANDS)}")
        command: click.Command = importlib.import_module(f"gfxflow.cli.{cmd_name}").command
        command.name = cmd_name
        command.short_help = (command.help or "").partition("\n")[0]  # else click cuts it short
        command = copy.copy(command)
        command.callback = _sparing_inputs(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BrokenPipeError:  # under --help or --version
            ctx.exit(0)

    def invoke(self, ctx: click.Context) -> object:
        gated = any(argument.startswith(("--fail-", "--check")) for argument in ctx.args)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make it status 1, which says that a gate failed
            return _PIPE_CLOSED if gated else 0  # a gate that was cut short has not passed


def _sparing_inputs(command: click.Command) -> Callable[..., object]:
    """Return a command's function, made to refuse any output that would replace an argument."""
    work = command.callback
    assert work is not None
    arguments = [each.name for each in command.params if isinstance(each, click.Argument)]

    def guarded(**values: Any) -> object:
        if values.get("output") in (None, "-"):
            return work(**values)
        from gfxflow.api.binary import source_path
        from gfxflow.files import protecting, refuse_input

        given = [value for name, value in values.items() if name in arguments]
        sources = [s for value in given for s in (value if isinstance(value, tuple) else [value])]
        with protecting(source_path(source) for source in sources if isinstance(source, str)):
            refuse_input(values["output"])  # before the work, which may be long
            return work(**values)

    return guarded


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gfxflow.__version__, prog_name="gfxflow", message="%(prog)s %(version)s")
def cli() -> None:
    """Graphs, proofs and tables from AMD GPU machine code.

    A SOURCE is a code object, library, wheel, package or folder, a source that `gfxflow ls`
    printed, - for standard input, or a bundled sample such as sample:tour.

    Exit status: 0 done, 1 a --fail-on or --fail-if gate failed, 2 bad input or usage.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(f"warning: {message}")
        try:
            return int(cli.main(arguments, "gfxflow", standalone_mode=False) or 0)
        except click.exceptions.NoArgsIsHelpError as error:
            with suppress(OSError):
                error.show()
        except click.UsageError as error:
            path = error.ctx.command_path if error.ctx else "gfxflow"
            warn(f"{' '.join(error.format_message().split())} (see {path} --help)")
        except click.Abort:
            return _INTERRUPTED
        except gfxflow.Error as error:
            warn(str(error))
        except MemoryError:
            warn("out of memory")
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            warn(f"{place}{error.strerror or error}")
    return BAD_INPUT


def run() -> NoReturn:
    # NumPy would start a thread for each core, for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    _hold_closed_streams()
    try:
        status = main()
    except Exception:  # a fault of gfxflow's, to which Python would give a failed gate's status
        sys.excepthook(*sys.exc_info())
        status = BAD_INPUT
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # it has been reported; the flush at exit would change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # spares the interpreter a last collection over everything
    sys.exit(status)


def _hold_closed_streams() -> None:
    """Make a write to a closed stream fail as any other, and keep files off its number."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDONLY), number)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))
