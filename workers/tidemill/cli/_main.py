"""The table of verbs.

A verb is a plain function. It imports the rest of Tidemill in its body, so that `--help` is quick,
and it reports a failure by raising a `TidemillError`.
"""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tidemill.cli import (
    _dead,
    _decode,
    _exit,
    _fleet,
    _local,
    _pool,
    _schema,
    _serve,
    _session,
    _tasks,
    _worker,
)
from tidemill.cli._terminal import hide_passwords


class _Verbs(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the arguments, and a misplaced one may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # the class of usage errors differs between typer's releases
            if hasattr(error, "format_message") and hasattr(error, "message"):
                error.message = hide_passwords(error.message)
            raise


app = typer.Typer(
    cls=_Verbs,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they print local variables, and so passwords
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command()(_local.demo)
app.command()(_worker.worker)
app.command()(_serve.serve)
app.command()(_local.run)
app.command()(_local.chat)
app.command()(_tasks.send)
app.command()(_tasks.observe)
app.command()(_tasks.result)
app.command()(_tasks.watch)
app.command()(_tasks.cancel)
app.command()(_tasks.signal)
app.command()(_fleet.status)
app.command()(_fleet.pause)
app.command()(_fleet.resume)
app.command()(_fleet.doctor)
app.command()(_decode.decode)
app.add_typer(_session.session, name="session")
app.add_typer(_dead.dead, name="dead")
app.add_typer(_schema.verbs, name="schema")
app.add_typer(_pool.pool, name="pool")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tidemill {version('tidemill')}")
        raise typer.Exit


@app.callback()
def _tidemill(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Stateful agent workers on Redis Streams."""


def main() -> None:
    _exit.run_and_exit(lambda: app(prog_name="tidemill"))
