import subprocess
import sys

import pytest

from tests.support.processes import ROOT

SHOWN = {
    "refund.py": [
        "Waiting for approval of {'order': '42', 'amount': 250}",
        "Refunded 250 for order 42, with receipt R-1.",
        "Order 42 was already refunded, with receipt R-1.",
        "Payments made: [250]",
    ],
    "triage.py": [
        "alice: I was charged twice",
        "  [billing] We will check the charge, and write to you within two days.",
        "bob: The app will not open",
        "  [technical] Please update the app, then sign in again.",
    ],
    "group_chat.py": [
        "user: When do we launch?",
        "planner: Let's launch on Friday.",
        "engineer: The migration needs the weekend.",
        "writer: I need a day for the release notes.",
        "planner: Monday, then.",
        "engineer: Monday works.",
        "writer: They will be ready.",
    ],
}


@pytest.mark.parametrize("name", SHOWN)
def test_example(name):
    command = [sys.executable, "-W", "error", ROOT / "docs/examples" / name]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.stdout.splitlines(), ran.stderr) == (SHOWN[name], "")
