"""An SVG bar chart of polytap beside PyTorch and the floor, with a panel for each mode."""

from html import escape

from records import Record

_COLOURS = {"PyTorch": "#9aa3ad", "polytap": "#1f6feb", "floor": "#d9822b"}
_MARGIN, _TOP, _NAMES_WIDTH, _PANELS_WIDTH, _LABEL_WIDTH = 16, 80, 120, 720, 110
_BAR, _GAP = 15, 14
_ROW = len(_COLOURS) * _BAR + _GAP


def draw(title: str, rows: list[Record]) -> str:
    """The rows are run.py's, and were timed. Each group of bars has a scale of its own."""
    names = list(dict.fromkeys(row["name"] for row in rows))
    modes = list(dict.fromkeys(row["mode"] for row in rows))
    panel = _PANELS_WIDTH // len(modes)
    left = _MARGIN + _NAMES_WIDTH
    width, height = left + _PANELS_WIDTH, _TOP + len(names) * _ROW

    parts = [_box(0, 0, width, height, "#fff"), _text(_MARGIN, 26, title, bold=True)]
    for i, (who, colour) in enumerate(_COLOURS.items()):
        x = left + 90 * i
        parts += [_box(x, 36, 11, 11, colour), _text(x + 16, 46, who)]
    parts += [_text(left + i * panel, _TOP - 9, mode, bold=True) for i, mode in enumerate(modes)]
    for i, name in enumerate(names):
        parts.append(_text(_MARGIN, _TOP + i * _ROW + 2 * _BAR - 4, name))
    for row in rows:
        x, top = left + modes.index(row["mode"]) * panel, _TOP + names.index(row["name"]) * _ROW
        parts += _bars(x, top, panel - _LABEL_WIDTH, _seconds(row))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
            *parts,
            "</svg>\n",
        ]
    )


def milliseconds(seconds: float) -> str:
    """Three digits, or more before the point."""
    return f"{seconds * 1e3:.0f}" if seconds >= 0.09995 else f"{seconds * 1e3:#.3g}"


def _seconds(row: Record) -> dict[str, float]:
    timings = {who: row["timings"].get(who.lower()) for who in _COLOURS}
    measured = {who: timing["seconds"] for who, timing in timings.items() if timing}
    return measured | {"floor": row["floor_seconds"]}


def _bars(x: int, top: int, longest: int, seconds: dict[str, float]) -> list[str]:
    parts, scale = [], longest / max(seconds.values())
    for i, (who, colour) in enumerate(_COLOURS.items()):
        if who in seconds:
            y, length = top + i * _BAR, max(scale * seconds[who], 1)
            label = milliseconds(seconds[who])
            if who == "polytap" and "PyTorch" in seconds:
                label += f" ({seconds['PyTorch'] / seconds[who]:.2f}\N{MULTIPLICATION SIGN})"
            parts.append(_box(x, y, length, _BAR - 2, colour))
            parts.append(_text(x + length + 5, y + _BAR - 4, label, bold=who == "polytap"))
    return parts


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y}"{weight}>{escape(text)}</text>'
