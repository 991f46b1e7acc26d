import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.output import print_table, warn, writing
from gfxflow.view.text import printable


@click.command()
@options.source
@options.target
@options.function
@click.option("-l", "--lines", is_flag=True, help="Show source lines, in code built with -g.")
@click.option(
    "--annotate",
    is_flag=True,
    help="Count live vector registers, and comment on waits, spills and divergent branches.",
)
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    lines: bool,
    annotate: bool,
    form: str | None,
    output: str | None,
) -> None:
    """Disassemble a code object or one function, as llvm-objdump -d does."""
    from gfxflow.api.binary import load
    from gfxflow.view.listing import listing

    if annotate and form:
        raise click.UsageError("--annotate is for the listing, and takes no --json or --csv")
    obj = load(source, target, function)
    layout = obj._listing_layout if function is None and not (form or annotate) else obj._layout
    chosen, start, stop = None, 0, len(layout.code)
    if function is not None:
        chosen = obj.function(function)._function
        start, stop = chosen.start, chosen.stop
    if form:
        from gfxflow.api.instructions import instruction_table

        table = instruction_table(layout, start, stop)
        print_table(Records(list(table.columns), table.to_dict("records")), form, output)  # type: ignore[arg-type]
        return
    if lines and not (found := obj._image.lines).files:
        warn(
            f"{obj.source}: no source lines: {found.faults[0] if found.faults else 'build with -g'}"
        )
    annotator = None
    if annotate:
        from gfxflow.api.annotations import ListingAnnotator

        annotator = ListingAnnotator(obj, chosen, warn)
    with writing(output) as write:
        write(f"\n{printable(obj.source)}:\tfile format elf64-amdgpu\n")
        if annotate:
            write("; The first column counts the vector registers live before each instruction.\n")
        for text in listing(layout, start, stop, lines=lines, annotate=annotator):
            write(text)
