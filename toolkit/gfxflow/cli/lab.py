import click

from gfxflow.cli import options


@click.command()
@click.argument("file", required=False)
@options.target
@click.option(
    "--dir",
    "folder",
    default="gfxflow-tour",
    show_default=True,
    metavar="DIR",
    help="Where the notebooks are copied. Those already there are kept as they are.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="The port to listen on.")
@click.option("--no-browser", is_flag=True, help="Print the address and open no browser.")
def command(
    file: str | None, target: str | None, folder: str, port: int | None, no_browser: bool
) -> int:
    """Open JupyterLab on a copy of the tour, or on FILE's summary and its worst kernels."""
    from pathlib import Path

    from gfxflow.cli import jupyter

    if target is not None and file is None:
        raise click.UsageError("--target needs a FILE")
    return jupyter.serve(
        jupyter.prepare(Path(folder), file, target), port=port, browser=not no_browser
    )
