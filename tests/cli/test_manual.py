import re

from typer.main import get_command

from tests.support.processes import ROOT
from tidemill.cli._main import app


def test_every_verb_has_a_row_in_the_manual():
    table = (ROOT / "docs/cli.md").read_text().partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)(?: ([a-z]+))?", cell) for cell in re.findall(r"\n\|(.*?)\|", table)]
    rows = [{word for pair in row for word in pair} for row in rows]
    for name, command in get_command(app).commands.items():
        words = {name, *getattr(command, "commands", ())}
        assert any(words <= row for row in rows), words
