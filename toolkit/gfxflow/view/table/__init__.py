"""DataFrames that know which of their columns hold addresses."""

from gfxflow.view.table.frame import Table, table, with_addresses
from gfxflow.view.table.html import to_html

__all__ = ["Table", "table", "to_html", "with_addresses"]
