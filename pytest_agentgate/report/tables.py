"""Plain-text tables."""

from collections.abc import Iterable, Sequence

from pytest_agentgate.common.text import clip, printable


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells stay the text that they are: `007` is not read as a number."""
    from tabulate import tabulate

    cells = [[printable(clip(str(cell), 120)) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True) if cells else ""
