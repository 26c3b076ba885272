"""Requests, and the one run path that the CLI, the Python API and the worker share."""
