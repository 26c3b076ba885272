"""Proposing DQDL rules: a sample of rows suggests them, the database measures them, and a replay tries them."""
