"""A run as Markdown."""

import statistics

from tests.benchmarks.catalog import QUEUES, SYSTEMS
from tests.benchmarks.targets import TARGETS

_COLUMNS = {
    "a.cpu_us": "A: CPU, µs",
    "a.redis_us": "of it Redis",
    "a.per_s": "A: tasks/s",
    "b.cpu_us": "B: CPU, µs",
    "b.redis_us": "of it Redis",
    "b.per_s": "B: tasks/s",
    "trip.p50_ms": "Round trip p50, ms",
    "a.submit_per_s": "Enqueued/s",
    "a.redis_bytes": "Kept per task, B",
    "trip.worker_mb": "Worker, MB",
}
_ROWS = {
    "hot.per_s": "One hot session, turns/s",
    "hot.cpu_us": "One hot session, CPU per turn, µs",
    "hot.redis_us": "One hot session, Redis CPU per turn, µs",
    "a.redis_life_us": "A: Redis CPU per task, with its submit and the read of its result, µs",
    "b.redis_life_us": "B: Redis CPU per task, with its submit and the read of its result, µs",
    "trip.p95_ms": "Idle round trip p95, ms",
    "c.10000.redis_us": "C: Redis CPU per turn at 10,000 messages, one turn at a time, µs",
    "c.two.alternation_percent": "C: turns that changed worker, with two workers, %",
    "backlog.4000.cpu_us": "CPU per task with a backlog of 4,000, µs",
    "backlog.40000.cpu_us": "CPU per task with a backlog of 40,000, µs",
    "sessions.1000.cpu_us": "CPU per task in 1,000 sessions, µs",
    "sessions.10000.cpu_us": "CPU per task in 10,000 sessions, µs",
    "concurrency.100.cpu_us": "CPU per task with 100 sleeping turns, µs",
    "concurrency.1000.cpu_us": "CPU per task with 1,000 sleeping turns, µs",
    "concurrency.10000.cpu_us": "CPU per task with 10,000 sleeping turns, µs",
    "start.help.ms": "`tidemill --help`, ms",
    "start.client.ms": "Python with `import tidemill.client`, ms",
    "token.p95_ms": "From `print` to the reader, p95, ms",
    "cancel.p50_ms": "From `cancel` to the result, p50, ms",
    "length.1000.cpu_ms": "CPU of worker, Redis and reader for 1,000 tokens, ms",
    "length.10000.cpu_ms": "CPU of worker, Redis and reader for 10,000 tokens, ms",
    "crowd.lag.p50_ms": "1,000 streaming turns: lag p50, ms",
    "crowd.worker_percent": "1,000 streaming turns: worker's CPU, % of a core",
    "crowd.client_percent": "1,000 streaming turns: client's CPU, % of a core",
    "crowd.redis_percent": "1,000 streaming turns: Redis's CPU, % of a core",
    "waiting.worker_mb": "10,000 waiting turns: worker's memory, MB",
    "waiting.redis_percent": "10,000 waiting turns: Redis's CPU, % of a core",
}
_HISTORY_ROWS = [
    ("tidemill", "c", "one worker"),
    ("tidemill", "c.two", "two workers alternating"),
    ("langgraph", "c", "in memory"),
    ("langgraph", "c.delta", "in memory, delta channel"),
]


def number(value):
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:.3f}".rstrip("0").rstrip(".")


def title(run, system):
    return f"{SYSTEMS[system].title} {run['versions'][system]}"


def notes(systems):
    return [f"{SYSTEMS[s].title}: {SYSTEMS[s].note}." for s in systems if SYSTEMS[s].note]


def markdown(run):
    heading = (
        f"{run['machine']}. Medians of {run['rounds']} interleaved round(s), ± half the range; "
        f"the run took {run['seconds']} s. CPU is one worker plus Redis, per task."
    )
    failed = [
        f"**Failed:** {name}. Its figures are missing or partial." for name in run["failures"]
    ]
    parts = [heading, _queues(run), _history(run), _details(run), _targets(run), *failed]
    return "\n\n".join(filter(None, parts))


def _queues(run):
    figures = {name: run["figures"][name] for name in QUEUES if name in run["figures"]}
    columns = [key for key in _COLUMNS if any(key in own for own in figures.values())]
    rows = [
        [title(run, system), *(_cell(own.get(key)) for key in columns)]
        for system, own in figures.items()
        if own.keys() & columns
    ]
    table = _table(["System", *(_COLUMNS[key] for key in columns)], rows)
    return "\n\n".join([table, *notes(figures)])


def _history(run):
    rows = [
        [
            f"{title(run, system)}, {how}",
            *(_cell(own[f"{prefix}.{n}.cpu_us"]) for n in (20, 10_000)),
        ]
        for system, prefix, how in _HISTORY_ROWS
        if f"{prefix}.20.cpu_us" in (own := run["figures"].get(system, {}))
    ]
    return _table(["C: CPU per turn, µs", "20 messages", "10,000 messages"], rows)


def _details(run):
    rows = [
        [label, _cell(run["figures"]["tidemill"][key])]
        for key, label in _ROWS.items()
        if key in run["figures"].get("tidemill", {})
    ]
    return _table(["Tidemill", "Measured"], rows)


def _targets(run):
    rows = []
    for target in TARGETS:
        if values := target.values(run["figures"]):
            goal = f"{target.relation} {target.bound:,g}{target.unit}"
            verdict = "met" if target.met(values) else "**missed**"
            rows.append([target.title, goal, _cell(values, target.unit), verdict])
    table = _table(["Target", "Goal", "Measured", "Verdict"], rows)
    left_out = len(TARGETS) - len(rows)
    note = f"This run did not measure {left_out} target(s)." if left_out else ""
    return f"{table}\n\n{note}".strip()


def _cell(values, unit=""):
    if not values:
        return ""
    median = statistics.median(values)
    spread = f" ±{(max(values) - min(values)) / 2 / median:.0%}" if values[1:] and median else ""
    return f"{number(median)}{unit}{spread}"


def _table(header, rows):
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])} |"
        for first, *others in [header, rule, *rows]
    )
