"""What the summaries share."""

from rich.table import Table


def new_table(*headings: str) -> Table:
    table = Table(box=None)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table
