"""The results of the benchmark of models, as Markdown."""

from collections.abc import Iterable

from chart import milliseconds
from markdown_table import ratio, table
from records import Record

PEERS = ("eager", "inductor")
OURS = ("trace", "backend", "accelerate")
_WAYS = {
    "eager": "eager",
    "inductor": "Inductor",
    "trace": "`trace`",
    "backend": '`backend="polytap"`',
    "accelerate": "`accelerate`",
    "nothing": "a back end that does nothing",
}
_CHARTED = {"trace": "polytap.trace", "backend": 'backend="polytap"'}
_CASE = ("model", "input", "mode")
_GAPS = "peers without a time"
_LISTED_KERNELS = 4


def identity(row: Record) -> tuple[str | None, ...]:
    """What a row measures."""
    return tuple(map(row.get, (*_CASE, "layout", "way", "measure", "cache")))


def latest(rows: Iterable[Record]) -> list[Record]:
    """Of rows that measure the same thing, the last that was measured."""
    kept: dict[tuple[str | None, ...], Record] = {}
    for row in rows:
        if "missing" not in row or identity(row) not in kept:
            kept[identity(row)] = row
    return list(kept.values())


def speed_ups(rows: list[Record]) -> dict[str, dict[str, float]]:
    """By model and way. Leaves out a model if a peer has no time, since that one might be the
    fastest. A peer whose error was too large still counts."""
    found: dict[str, dict[str, float]] = {}
    cases = _cases(rows)
    names = [case[0]["model"] for case in cases]
    for case in cases:
        peers = [row for row in case if row["way"] in PEERS]
        if peers and all("ms" in row for row in peers):
            least = min(map(_best_ms, peers))
            ours = {name: _fastest(case, [way]) for way, name in _CHARTED.items()}
            gains = {name: least / row["ms"] for name, row in ours.items() if row}
            model = case[0]["model"]
            label = model if names.count(model) == 1 else f"{model} in {case[0]['mode']}"
            found |= {label: gains} if gains else {}
    return dict(sorted(found.items(), key=lambda item: -max(item[1].values())))


def beside(rows: list[Record], earlier: list[Record]) -> str:
    """polytap's fastest way now, and in an earlier run."""
    before = {_case_of(case[0]): _fastest(case, OURS) for case in _cases(earlier)}
    pairs = [(_fastest(case, OURS), before.get(_case_of(case[0]))) for case in _cases(rows)]
    return table(
        {
            "model": now["model"],
            "ms": _time(now, "ms"),
            "ms before": _time(then, "ms"),
            "speed-up": ratio(then["ms"] / now["ms"]),
            "peak and kept MB": _all_memory(now),
            "MB before": _all_memory(then),
        }
        for now, then in pairs
        if now and then
    )


def in_full(rows: list[Record]) -> list[str]:
    """The summary comes last, where a terminal leaves it in view."""
    cases = _cases(rows)
    fastest = [_fastest(case, OURS) for case in cases]
    return [
        table((_way(row) for case in cases for row in case), text_columns=3),
        table((_kernels(row) for row in fastest if "kernels" in row), text_columns=3),
        table((_new_lengths(r) for r in rows if r.get("measure") == "new lengths"), text_columns=2),
        table((_first(r) for r in rows if r.get("measure") == "first result"), text_columns=3),
        table(map(_summary, cases), text_columns=4),
    ]


def _cases(rows: list[Record]) -> list[list[Record]]:
    """The rows of each model: its ways in each layout."""
    cases: dict[tuple[str, ...], list[Record]] = {}
    for row in sorted(rows, key=lambda row: (row["model"], list(_WAYS).index(row["way"]))):
        if "measure" not in row:
            cases.setdefault(_case_of(row), []).append(row)
    return list(cases.values())


def _case_of(row: Record) -> tuple[str, ...]:
    return tuple(row[key] for key in _CASE)


def _gap(*rows: Record) -> str:
    """What stands in for the time of rows that have none. Empty if one of them has."""
    if not all("failure" in row or "missing" in row for row in rows) or not rows:
        return ""
    return "**failed**" if any("failure" in row for row in rows) else str(rows[0]["missing"])


def _all_memory(row: Record) -> str:
    return f"{row['megabytes'] + row.get('kept_megabytes', 0):.0f}" if "megabytes" in row else ""


def _best_ms(row: Record) -> float:
    return min(float(row[key]) for key in ("ms", "graph_ms") if key in row)


def _fastest(case: list[Record], ways: Iterable[str]) -> Record:
    """Empty if none of these ways gave a right result."""
    right = [row for row in case if row["way"] in ways and not _gap(row)]
    return min(right, key=_best_ms, default={})


def _name(row: Record) -> str:
    return _WAYS[row["way"]] + (", channels-last" if row["layout"] == "channels-last" else "")


def _time(row: Record, key: str) -> str:
    return milliseconds(row[key] / 1e3) if key in row else ""


def _notes(row: Record) -> str:
    return "".join(f" ({note})" for note in ("disturbed", "reused") if row.get(note))


def _summary(case: list[Record]) -> Record:
    peer, ours = _fastest(case, PEERS), _fastest(case, OURS)
    cells = {key: case[0][key] for key in _CASE}
    cells["peer"] = peer and _name(peer) + (", CUDA graph" if _best_ms(peer) < peer["ms"] else "")
    cells["peer ms"] = peer and milliseconds(_best_ms(peer) / 1e3)
    for way in OURS:
        tried = [row for row in case if row["way"] == way]
        cells[_WAYS[way]] = _gap(*tried) or _time(_fastest(case, [way]), "ms")
    cells["speed-up"] = peer and ours and ratio(_best_ms(peer) / ours["ms"])
    return cells | {_GAPS: sum(row["way"] in PEERS and bool(_gap(row)) for row in case)}


def _way(row: Record) -> Record:
    cells = {"model": row["model"], "mode": row["mode"], "way": _name(row)}
    if _gap(row):
        return cells | {"ms": _gap(row)}
    return cells | {
        "ms": _time(row, "ms") + _notes(row),
        "as a CUDA graph": _time(row, "graph_ms"),
        "GPU busy": _time(row, "busy_ms"),
        "ms over busy": "busy_ms" in row and f"{row['ms'] / row['busy_ms']:.2f}",
        "launches": row.get("launches"),
        "peak MB": "megabytes" in row and f"{row['megabytes']:.0f}",
        "kept MB": row.get("kept_megabytes", 0) >= 0.5 and f"{row['kept_megabytes']:.0f}",
        "error": f"{row['error']:.1e}",
    }


def _kernels(row: Record) -> Record:
    longest = [*row["kernels"].items()][:_LISTED_KERNELS]
    times = [f"`{name}` {_time(each, 'ms')} ({each['launches']})" for name, each in longest]
    return {
        "model": row["model"],
        "polytap's fastest way": _name(row),
        "its longest kernels: ms (launches)": ", ".join(times),
    }


def _new_lengths(row: Record) -> Record:
    cells = {"model": row["model"], "way": _WAYS[row["way"]]}
    if _gap(row):
        return cells | {"ms at a new length": _gap(row)}
    return cells | {
        "ms at a new length": _time(row, "ms") + _notes(row),
        "the slowest": _time(row, "slowest_ms"),
        "at a repeated one": _time(row, "repeated_ms"),
        "new over repeated": f"{row['ms'] / row['repeated_ms']:.2f}",
    }


def _first(row: Record) -> Record:
    return {
        "model": row["model"],
        "way": _WAYS[row["way"]],
        "kernel cache": row["cache"],
        "seconds to the first result": _gap(row) or f"{row['seconds']:.2f}{_notes(row)}",
    }
