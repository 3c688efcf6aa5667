"""What the back end did with a graph, for polytap.report."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Account:
    networks: list[tuple[int, str]] = field(default_factory=list)  # operations, and explanation
    # The modules in which each operation was left to Inductor, for each reason.
    left: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))


watchers: list[list[Account]] = []  # the last gets the account of each graph that runs
