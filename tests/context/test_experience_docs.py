import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["experience.md", "a2a.md"])
def test_the_examples_run_and_their_assertions_hold(page):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {"__name__": "example"})
