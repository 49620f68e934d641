import re
from pathlib import Path

import pytest

from tests.support.versions import version

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["models.md", "changing-types.md", "format.md"])
def test_the_examples_run(page):
    examples = blocks(page, "python")
    assert examples
    with version("\n".join(examples)):
        pass


def test_the_worked_example_shows_the_real_bytes(capsys):
    [listing] = blocks("format.md", "text")
    with version(blocks("format.md", "python")[-1]):
        shown = " ".join(line.split("  ")[0] for line in listing.splitlines())
        assert capsys.readouterr().out.strip() == shown
