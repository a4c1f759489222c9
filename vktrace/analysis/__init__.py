"""Answers drawn from a timeline: summary, diff and reports."""

from typing import Literal

By = Literal["kernel", "shape", "label", "span", "queue"]  # what a row of a summary stands for
