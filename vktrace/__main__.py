"""`python -m vktrace`."""

from vktrace.cli.main import main

main()
