"""Workloads A and B of a run as a bar chart. It has its own background, so it suits any theme."""

import statistics
from html import escape

from tests.benchmarks.catalog import SYSTEMS
from tests.benchmarks.report import notes, number

_PANELS = {"a.cpu_us": "A: no state", "b.cpu_us": "B: a window of 20 messages"}
_LABELS, _PANEL, _BAR, _ROW, _TOP = 150, 290, 225, 24, 68
_OURS, _PEERS, _INK, _FAINT = "#0b7285", "#adb5bd", "#212529", "#5c636a"


def svg(run):
    """Empty if the run measured neither workload."""
    panels = {
        heading: rates for figure, heading in _PANELS.items() if (rates := _rates(run, figure))
    }
    if not panels:
        return ""
    ranked = (sorted(rates, key=rates.get, reverse=True) for rates in panels.values())
    systems = list(dict.fromkeys(system for ranking in ranked for system in ranking))
    footer, bottom = [*notes(systems), f"{run['machine']}."], _TOP + _ROW * len(systems)
    width, height = _LABELS + 2 * _PANEL, bottom + 16 * len(footer) + 14
    title = "Tasks per CPU second of one worker plus Redis (more is better)"
    shapes = [
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        _text(16, 26, title, 'font-size="14" font-weight="600"'),
    ]
    for line, words in enumerate(footer, 1):
        shapes.append(_text(16, bottom + 16 * line, words, f'font-size="11" fill="{_FAINT}"'))
    for row, system in enumerate(systems):
        style = f'text-anchor="end" {_weight(system)}'
        shapes.append(_text(_LABELS - 10, _TOP + row * _ROW + 12, SYSTEMS[system].title, style))
    for column, (heading, rates) in enumerate(panels.items()):
        left = _LABELS + column * _PANEL
        shapes.append(_text(left, _TOP - 12, heading, f'fill="{_FAINT}"'))
        for system, rate in rates.items():
            top, length = _TOP + systems.index(system) * _ROW, _BAR * rate / max(rates.values())
            fill = _OURS if system == "tidemill" else _PEERS
            shapes += [
                f'<rect x="{left}" y="{top}" width="{length:.1f}" height="16" fill="{fill}"/>',
                _text(round(left + length + 6), top + 12, number(rate), _weight(system)),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def _rates(run, figure):
    return {
        system: 1e6 / statistics.median(own[figure])
        for system, own in run["figures"].items()
        if figure in own
    }


def _weight(system):
    return f'font-weight="{600 if system == "tidemill" else 400}"'


def _text(x, y, words, style):
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
