"""Answers drawn from a timeline: summary, diff and reports."""

from typing import Literal

# What a row of a summary stands for.
By = Literal["kernel", "shape", "label", "span", "queue", "step"]
