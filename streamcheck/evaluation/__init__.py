"""Compiling a dataset's checks, measuring their metrics, gathering history, and judging. Start at evaluate.py."""
