import click

from gfxflow.cli import objects, options
from gfxflow.cli.output import writing


@click.command()
@options.source
@options.target
@options.function
@objects.lds
@click.option("--json", "as_json", is_flag=True, help="Print one record, with every finding.")
@click.option("-o", "--output", metavar="FILE", help="Write an .html, .json or .txt file.")
def command(
    source: str,
    target: str | None,
    function: str | None,
    lds: int | None,
    as_json: bool,
    output: str | None,
) -> None:
    """Tell why a kernel may be slow: its resources, its loops, and ranked findings."""
    from gfxflow.api.binary import load

    report = objects.one_function(load(source, target, function), function).report(lds=lds)
    if as_json or output in (None, "-", "/dev/stdout"):
        with writing(output) as write:
            write(report._json() if as_json else report._text())
    elif output:
        report.save(output)
