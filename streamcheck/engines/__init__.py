"""The user's databases: a module for each engine, and what they all share."""
