"""The speed and memory targets, and how each is worked out from a run."""
# ruff: noqa: RUF001

import operator
import statistics
from collections.abc import Callable
from typing import NamedTuple

_HOLDS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


class Target(NamedTuple):
    title: str
    measure: Callable  # from a run's figures to a value for each round
    relation: str
    bound: float
    unit: str = "×"

    def values(self, figures):
        """Empty if the run left out something that this needs."""
        try:
            return self.measure(figures)
        except KeyError:
            return []

    def met(self, values):
        return _HOLDS[self.relation](statistics.median(values), self.bound)


def of(system, figure):
    return lambda figures: figures[system][figure]


def ours(figure):
    return of("tidemill", figure)


def taskiq(figure):
    return of("taskiq", figure)


def best_peer(figure):
    def measure(figures):
        peers = [f[figure] for name, f in figures.items() if name != "tidemill" and figure in f]
        return max(peers, key=statistics.median, default=[])

    return measure


def ratio(above, below):
    """Divides within each round, so that a slow minute of the machine cancels out."""
    return lambda figures: list(map(operator.truediv, above(figures), below(figures)))


def growth(large, small):
    return ratio(ours(large), ours(small))


TARGETS = [
    Target(
        "A: tasks per CPU second, to taskiq", ratio(taskiq("a.cpu_us"), ours("a.cpu_us")), "≥", 4
    ),
    Target("A: tasks per second, to taskiq", ratio(ours("a.per_s"), taskiq("a.per_s")), "≥", 4),
    Target(
        "B: tasks per CPU second, to taskiq", ratio(taskiq("b.cpu_us"), ours("b.cpu_us")), "≥", 3
    ),
    Target("B: tasks per second, to taskiq", ratio(ours("b.per_s"), taskiq("b.per_s")), "≥", 3),
    Target(
        "Idle round trip p50, to taskiq",
        ratio(ours("trip.p50_ms"), taskiq("trip.p50_ms")),
        "≤",
        0.8,
    ),
    Target(
        "`submit_many`, to the best peer in the run",
        ratio(ours("a.submit_per_s"), best_peer("a.submit_per_s")),
        "≥",
        2,
    ),
    Target("One hot session, to taskiq in A", ratio(ours("hot.per_s"), taskiq("a.per_s")), "≥", 1),
]
