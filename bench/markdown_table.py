"""Tables in Markdown."""

from collections.abc import Iterable

from records import Record


def ratio(speed_up: float) -> str:
    """A loss is bold."""
    return f"**{speed_up:.2f}**" if speed_up < 1 else f"{speed_up:.2f}"


def table(records: Iterable[Record], text_columns: int = 1) -> str:
    """A column for each key that has a value anywhere."""
    rows = list(records)
    # The fullest row first, so that it sets the order of the columns.
    keys = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    headings = [key for key in keys if any(row.get(key) for row in rows)]
    rules = ["---" if i < text_columns else "--:" for i in range(len(headings))]
    cells = [[str(row.get(key) or "").replace("|", r"\|") for key in headings] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, rules, *cells] if line)
