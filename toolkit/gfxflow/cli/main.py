"""The ``gfxflow`` command: its subcommands, errors and exit status."""

import gc
import importlib
import os
import sys
import warnings
from typing import NoReturn

import click

import gfxflow
from gfxflow.cli.output import BAD_INPUT, warn

# Each is the function `command` of the module of its name, imported only when it is run.
COMMANDS = (
    "ls",
    "kernels",
    "disasm",
    "cfg",
    "prove",
    "check",
    "scan",
    "compare",
    "diff",
    "bitwise",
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
        return command

    def invoke(self, ctx: click.Context) -> object:
        gated = any(argument.startswith(("--fail-on", "--check")) for argument in ctx.args)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would make it status 1, which says that a gate failed
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED if gated else 0  # a gate that was cut short has not passed


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gfxflow.__version__, prog_name="gfxflow", message="%(prog)s %(version)s")
def cli() -> None:
    """Graphs, proofs and tables from AMD GPU machine code.

    A SOURCE is a code object, library, wheel, package or folder, a source that `gfxflow ls`
    printed, or a bundled sample such as sample:tour.

    Exit status: 0 done, 1 the --fail-on gate failed, 2 bad input or usage.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(f"warning: {message}")
        try:
            return int(cli.main(arguments, "gfxflow", standalone_mode=False) or 0)
        except click.exceptions.NoArgsIsHelpError as error:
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
    return BAD_INPUT


def run() -> NoReturn:
    # NumPy would start a thread for each core, for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # spares the interpreter a last collection over everything
    sys.exit(status)
