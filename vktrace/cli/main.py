"""The `vktrace` command. Each subcommand imports its heavy modules only when it runs."""

import sys

import typer

from vktrace.errors import VktraceError

ERROR_STATUS = 2

app = typer.Typer(
    help="Show which shader of a Vulkan program took how long.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except VktraceError as error:
        print(f"vktrace: {error}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
