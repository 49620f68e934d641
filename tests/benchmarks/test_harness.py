"""The benchmark's checks catch wrong answers, and its report says what was measured."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.benchmarks import chart, report, runner, workloads
from tests.benchmarks.environments import ROOT
from tests.benchmarks.workloads import SESSIONS, WrongResult
from tests.support.servers import server_program

RUN = {
    "machine": "a <test> machine",
    "versions": {"tidemill": "1", "taskiq": "2"},
    "rounds": 3,
    "seconds": 1,
    "failures": {"trip on taskiq": "no answer"},
    "figures": {
        "tidemill": {"a.cpu_us": [100, 200, 100], "b.cpu_us": [500, 500, 500]},
        "taskiq": {"a.cpu_us": [500, 1000, 300], "b.cpu_us": [1000, 1000, 1000]},
    },
}


def window_replies(order):
    windows, replies = [workloads.first_window() for _ in range(SESSIONS)], {}
    for number in order:
        window = windows[number % SESSIONS]
        window[:] = [*window[1:], workloads.message(number)]
        replies[number] = workloads.describe_window(window)
    return [replies[number] for number in sorted(replies)]


def benchmark(*arguments):
    command = [sys.executable, "-m", "tests.benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_turns_out_of_order_pass_only_where_no_order_is_promised():
    workloads.expect_windows(window_replies(range(2 * SESSIONS)), ordered=True)
    backwards = window_replies(reversed(range(2 * SESSIONS)))
    workloads.expect_windows(backwards, ordered=False)
    with pytest.raises(WrongResult, match="order"):
        workloads.expect_windows(backwards, ordered=True)


def test_a_lost_update_never_passes():
    forgetful = window_replies(range(SESSIONS)) + window_replies(range(SESSIONS, 2 * SESSIONS))
    with pytest.raises(WrongResult, match="session 0"):
        workloads.expect_windows(forgetful, ordered=False)


def test_rounds_take_the_systems_in_both_orders():
    first, second = (runner.trials_of_round(n, ["a", "idle"], ["tidemill", "arq"]) for n in (1, 2))
    assert first == [("a", "tidemill"), ("a", "arq"), ("idle", "tidemill")]
    assert second == [("a", "arq"), ("a", "tidemill")]


def test_the_report_gives_median_ratios_misses_and_failures():
    text = report.markdown(RUN)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    verdicts = {row[0]: (row[2][0], row[3]) for row in rows if "CPU second" in "".join(row)}
    assert ["Tidemill 1", "100 ±50%", "500 ±0%"] in rows
    assert verdicts == {
        "A: tasks per CPU second, to taskiq": ("5", "met"),
        "B: tasks per CPU second, to taskiq": ("2", "**missed**"),
    }
    assert "**Failed:** trip on taskiq" in text


def test_bars_are_to_scale():
    bars = ElementTree.fromstring(chart.svg(RUN)).findall("{*}rect")[1:]
    ours_a, theirs_a, ours_b, theirs_b = (float(bar.get("width")) for bar in bars)
    assert (ours_a / theirs_a, ours_b / theirs_b) == (5, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_a_scenario_runs_and_its_figures_load_again(tmp_path):
    server_program()
    saved = tmp_path / "run.json"
    ran = benchmark("--only", "cancel", "--rounds", 1, "--json", saved)
    assert ran.returncode == 0, ran.stderr
    assert len(json.loads(saved.read_text())["figures"]["tidemill"]["cancel.p50_ms"]) == 1
    assert benchmark("--load", saved).stdout == ran.stdout
