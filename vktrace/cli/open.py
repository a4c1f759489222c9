"""`vktrace open`."""

from pathlib import Path
from typing import Annotated

import typer


def open_command(
    trace: Annotated[Path, typer.Argument(help="A trace in either format.")],
    ui: Annotated[
        str | None, typer.Option(metavar="URL", help="A Perfetto UI that you host yourself.")
    ] = None,
) -> None:
    """Show a trace in ui.perfetto.dev. It stays on this machine."""
    from vktrace.report.viewer import PUBLIC_UI, open_trace

    open_trace(trace, ui or PUBLIC_UI)
