"""A summary's rows as CSV that a spreadsheet will not run."""

import csv
import io
from dataclasses import fields

from vktrace.analysis.totals.kernels import KernelSummary
from vktrace.text import printable

_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = ", ".join(f"{name}={item}" for name, item in value.items())
    elif isinstance(value, tuple):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return "" if value is None else value
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    parts = printable(value).split(";")
    return ";".join(f"'{p}" if p.lstrip(' "').startswith(_FORMULA_SIGNS) else p for p in parts)


def as_csv(kernels: list[KernelSummary]) -> str:
    names = [spec.name for spec in fields(kernels[0] if kernels else KernelSummary)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_cell(getattr(kernel, name)) for name in names] for kernel in kernels)
    return text.getvalue()
