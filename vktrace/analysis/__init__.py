"""Answers drawn from a timeline: the figures of summary, explain and diff."""
