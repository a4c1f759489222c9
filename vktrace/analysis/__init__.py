"""Answers drawn from a timeline: summary, diff and reports."""
