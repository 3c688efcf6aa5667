"""SVG bar charts: of layers beside PyTorch and the floor, and of whole models over their peers."""

import math
from html import escape

from records import Record

_COLOURS = {"PyTorch": "#9aa3ad", "polytap": "#1f6feb", "floor": "#d9822b"}
_MARGIN, _TOP, _NAMES_WIDTH, _PANELS_WIDTH, _LABEL_WIDTH = 16, 80, 120, 720, 110
_BAR, _GAP = 15, 14
_ROW = len(_COLOURS) * _BAR + _GAP
_WAY_COLOURS = {"polytap.trace": "#1f6feb", 'backend="polytap"': "#8ab8f8"}
_LOSS, _THIN_BAR, _DOUBLING = "#cf222e", 11, 100


def of_layers(title: str, rows: list[Record]) -> str:
    """The rows are run.py's, and were timed. Each group of bars has a scale of its own."""
    names = list(dict.fromkeys(row["name"] for row in rows))
    modes = list(dict.fromkeys(row["mode"] for row in rows))
    panel = _PANELS_WIDTH // len(modes)
    left = _MARGIN + _NAMES_WIDTH
    width, height = left + _PANELS_WIDTH, _TOP + len(names) * _ROW

    parts = [_text(_MARGIN, 26, title, bold=True)]
    for i, (who, colour) in enumerate(_COLOURS.items()):
        x = left + 90 * i
        parts += [_box(x, 36, 11, 11, colour), _text(x + 16, 46, who)]
    parts += [_text(left + i * panel, _TOP - 9, mode, bold=True) for i, mode in enumerate(modes)]
    for i, name in enumerate(names):
        parts.append(_text(_MARGIN, _TOP + i * _ROW + 2 * _BAR - 4, name))
    for row in rows:
        x, top = left + modes.index(row["mode"]) * panel, _TOP + names.index(row["name"]) * _ROW
        parts += _bars(x, top, panel - _LABEL_WIDTH, _seconds(row))
    return _svg(width, height, parts)


def of_models(title: str, devices: dict[str, dict[str, dict[str, float]]]) -> str:
    """Of speed-ups by device, model and way. A bar starts at 1, so a loss points to the left."""
    gains = [
        gain for models in devices.values() for row in models.values() for gain in row.values()
    ]
    least, most = math.floor(math.log2(min(*gains, 1))), math.ceil(math.log2(max(*gains, 1)))
    even = _MARGIN + _NAMES_WIDTH + _DOUBLING * -least
    parts, y = [_text(_MARGIN, 26, title, bold=True)], 60
    for i, (who, colour) in enumerate([*_WAY_COLOURS.items(), ("a loss", _LOSS)]):
        x = _MARGIN + 150 * i
        parts += [_box(x, 36, 11, 11, colour), _text(x + 16, 46, who)]
    for device, models in devices.items():
        parts.append(_text(_MARGIN, y + _BAR, device, bold=True))
        top = y = y + _BAR + 8
        for name, row in models.items():
            parts.append(_text(_MARGIN, y + len(row) * _THIN_BAR // 2 + 3, name))
            for way, gain in row.items():
                end = even + _DOUBLING * math.log2(gain)
                colour = _LOSS if gain < 1 else _WAY_COLOURS[way]
                parts.append(_box(min(even, end), y, abs(end - even), _THIN_BAR - 1, colour))
                parts.append(_text(max(even, end) + 4, y + _THIN_BAR - 2, _times(gain), size=10))
                y += _THIN_BAR
            y += 5
        parts.append(_box(even, top, 1, y - top, "#000"))
    width = max(even + _DOUBLING * most, _PANELS_WIDTH) + 3 * _MARGIN
    return _svg(width, y + _MARGIN, parts)


def _svg(width: int, height: int, parts: list[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, _box(0, 0, width, height, "#fff"), *parts, "</svg>\n"])


def _times(speed_up: float) -> str:
    return f"{speed_up:.2f}\N{MULTIPLICATION SIGN}"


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
                label += f" ({_times(seconds['PyTorch'] / seconds[who])})"
            parts.append(_box(x, y, length, _BAR - 2, colour))
            parts.append(_text(x + length + 5, y + _BAR - 4, label, bold=who == "polytap"))
    return parts


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, bold: bool = False, size: int = 0) -> str:
    style = (' font-weight="bold"' if bold else "") + (f' font-size="{size}"' if size else "")
    return f'<text x="{x:.0f}" y="{y}"{style}>{escape(text)}</text>'
