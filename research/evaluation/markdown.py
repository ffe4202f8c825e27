"""Figures as the tables that the docs hold."""

from collections.abc import Iterable, Mapping
from itertools import groupby


def show(rows: Iterable[tuple[str, Mapping[str, float]]]) -> None:
    """Print each row as it comes. A row with other columns than the last begins a new table."""
    for columns, table in groupby(rows, key=lambda row: list(row[1])):
        print("\n| |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
        for name, figures in table:
            cells = (
                f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
                for value in figures.values()
            )
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
