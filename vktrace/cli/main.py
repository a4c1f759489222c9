"""The `vktrace` command. Each subcommand imports its heavy modules only when it runs."""

import atexit
import codecs
import gc
import io
import os
import sys
from typing import Annotated

import typer

from vktrace.cli.devices import devices
from vktrace.cli.diff import diff
from vktrace.cli.explain import ExplainCommand, explain
from vktrace.cli.export import export
from vktrace.cli.open import open_command
from vktrace.cli.output import ERROR_STATUS, say
from vktrace.cli.record import demo, record
from vktrace.cli.snapshot import snapshot
from vktrace.cli.summary import summary
from vktrace.errors import VktraceError
from vktrace.text import in_ascii
from vktrace.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    help="Show which shader of a Vulkan program took how long.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Everything after the program's name is the program's, even without `--`.
app.command(context_settings={"allow_interspersed_args": False})(record)
app.command("open")(open_command)
for command in (snapshot, summary, explain, diff, export, devices, demo):
    app.command(cls=ExplainCommand if command is explain else None)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"vktrace {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports leave many objects and no garbage. Searching them, as they come and again at exit,
    # would take a sixth of a small command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    codecs.register_error("in_ascii", in_ascii)
    # Windows would write a redirected report in a code page that lacks most of the world's names.
    needs_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if needs_utf8 else None, errors="in_ascii")
    try:
        app()
    except VktraceError as error:
        say(str(error))
        sys.exit(ERROR_STATUS)
    except MemoryError:
        say("Out of memory. Trace a shorter window with --duration, or use a larger machine.")
        sys.exit(ERROR_STATUS)
    except Exception:
        sys.excepthook(*sys.exc_info())  # a bug, which must not pass for a failed gate's status 1
        sys.exit(ERROR_STATUS)
