"""Compiling a dataset's checks, measuring their metrics, and judging them against history."""
