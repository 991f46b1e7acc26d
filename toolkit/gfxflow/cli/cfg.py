from pathlib import Path

import click

from gfxflow.cli import objects, options
from gfxflow.cli.output import warn, writing


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--around",
    metavar="ADDRESS|peak",
    help="Only the blocks near this address, or near the peak of register pressure.",
)
@click.option(
    "--loop",
    metavar="ADDRESS|hottest",
    help="Only the innermost loop at this address, or the longest of the deepest loops, unfolded.",
)
@options.unfold
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="An .svg, .png or .dot picture, an interactive .html page, or the graph as .graphml or "
    ".json. Without it, SVG is printed.",
)
def command(
    source: str,
    target: str | None,
    function: str | None,
    around: str | None,
    loop: str | None,
    unfold: bool,
    output: str | None,
) -> None:
    """Draw the control-flow graph of a function."""
    from gfxflow.api.binary import load
    from gfxflow.api.selection import parse_address
    from gfxflow.view.picture import picture

    if around is not None and loop is not None:
        raise click.UsageError("--around and --loop exclude each other")
    place = around if loop is None else loop
    is_word = around == "peak" or loop == "hottest"
    address = None if place is None or is_word else parse_address(place, source)
    wanted = function if function is not None else address
    chosen = objects.one_function(load(source, target, wanted), wanted)
    graph = whole = chosen.cfg()
    if loop is not None:
        graph = graph.loop(address)
    elif around is not None:
        graph = graph.around(chosen.pressure().peak.address if address is None else address)

    scene = graph._scene(unfold or loop is not None)
    if output is None or output == "-":
        with writing(None) as write:
            write(picture(scene).svg)
    elif Path(output).suffix.lower() == ".html":
        from gfxflow.api.views import explorer_page

        with writing(output) as write:
            write(explorer_page(chosen, whole, graph, scene))
        return  # what the page folds, a click opens
    else:
        picture(scene, graph).save(output)
    for note in scene.notes:
        warn(note)
