from dataclasses import asdict
from functools import partial

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import print_table, warn, writing


@click.command()
@options.source
@options.target
@objects.lds
@objects.jobs
@names.wide
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    lds: int | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Sum up SOURCE: its targets, its compilers, and the kernels that cost the most."""
    from gfxflow.api.binary_summary import object_facts, summarize

    selection = objects.Selection(source, target, None, jobs)
    facts = list(selection.map(partial(object_facts, lds=lds)))
    for fault in (fault for each in facts for fault in each.unread):
        warn(fault)
    summary = summarize(selection.binary, facts)
    if form:
        record = asdict(summary)
        print_table(Records(list(record), [record]), form, output)
    else:
        with writing(output) as write:
            write(summary._text(names.is_wide()) + "\n")
    return selection.status
