from typing import Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.output import as_text, print_table, writing
from gfxflow.view.text import count

_SHOWN_VALUES = 6


class _Sizes(click.ParamType[tuple[int, ...]]):
    name = "X[,Y[,Z]]"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        try:
            return tuple(int(size) for size in str(value).lower().replace("x", ",").split(","))
        except ValueError:
            self.fail(f"{value!r} is not one to three numbers, such as 256 or 16,16", param, ctx)


@click.command()
@options.source
@click.argument("arguments", nargs=-1)
@options.target
@options.function
@click.option("--grid", type=_Sizes(), default="1", help="Workgroups. The default is 1.")
@click.option("--block", type=_Sizes(), required=True, help="Work-items in each.")
@click.option("--lds", type=int, default=0, metavar="BYTES", help="Dynamic LDS.")
@click.option(
    "--variable",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    help="Set a __constant__ or __device__ variable.",
)
@click.option(
    "--loads",
    type=click.Choice(["early", "late"]),
    default="early",
    help="With late, each load arrives as late as the waits allow.",
)
@click.option("--max-steps", type=int, metavar="N", help="Stop after this many wave instructions.")
@click.option("--profile", is_flag=True, help="Print how often each instruction ran.")
@options.formats
@click.option(
    "-o", "--output", metavar="FILE", help="Save the buffers, as they end, in an .npz file."
)
def command(
    source: str,
    arguments: tuple[str, ...],
    target: str | None,
    function: str | None,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    lds: int,
    variables: tuple[str, ...],
    loads: str,
    max_steps: int | None,
    profile: bool,
    form: str | None,
    output: str | None,
) -> None:
    """Run a kernel on the CPU.

    \b
    Each of ARGUMENTS is one of:
      x.npy            a buffer with this array in it; the file is not changed
      f32[1024]        a buffer of zeros; f32[4x8]:1.5 fills one, i32[3]:1,2,3 lists one
      i32:-5  f64:0.5  a value; a bare number takes its argument's size
      null  hex:00ff   a null pointer; some bytes
      '{x.npy i32:5}'  a struct
    """
    import numpy as np

    from gfxflow.api.binary import load
    from gfxflow.api.selection import function_choices
    from gfxflow.cli.run_arguments import parse_argument
    from gfxflow.files import atomic_write, refuse_input

    if output is not None and not output.lower().endswith(".npz"):
        raise click.UsageError("--output names an .npz file")
    if not all("=" in variable for variable in variables):
        raise click.UsageError("--variable takes NAME=VALUE")
    values = tuple(map(parse_argument, arguments))
    named = {name: parse_argument(text) for name, _, text in (v.rpartition("=") for v in variables)}
    if output is not None:
        refuse_input(output)
    obj = load(source, target, function)
    kernels = [each for each in obj._layout.functions if each.kind == "kernel"]
    if function is None and len(kernels) != 1:
        choices = function_choices(kernels)
        raise obj._refusal(
            f"choose a --function from {choices}" if choices else "there is no kernel"
        )
    kernel = obj.function(kernels[0].address if function is None else function)

    buffers = _buffers({f"arg{number}": value for number, value in enumerate(values)} | named)
    before = {name: array.copy() for name, array in buffers.items()}
    run = kernel.run(
        grid, block, values, lds=lds, variables=named, loads=loads, max_steps=max_steps
    )
    if output is not None:
        with atomic_write(output) as stream:
            np.savez(stream, **buffers)
    rows = [(name, *_described(array, before[name])) for name, array in buffers.items()]
    table = run._profile if profile else Records.of("buffer type items changed values", rows)
    if form is not None:
        print_table(table, form, None)
        return
    with writing(None) as write:
        write(f"{as_text(table) if table.rows else ''}{count(run.steps, 'step')}\n")


def _buffers(values: dict[str, object]) -> dict[str, Any]:
    """Return the arrays among some values, and in their structs."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, tuple):
            found |= _buffers({f"{name}_{number}": member for number, member in enumerate(value)})
        elif getattr(value, "ndim", 0):
            found[name] = value
    return found


def _described(array: Any, before: Any) -> tuple[str, int, int, str]:
    now, then = (each.reshape(-1).view(f"V{array.itemsize}") for each in (array, before))
    first = " ".join(map(str, array.reshape(-1)[:_SHOWN_VALUES]))
    more = " …" * (array.size > _SHOWN_VALUES)
    return str(array.dtype), array.size, int((now != then).sum()), first + more
