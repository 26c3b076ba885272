"""The user's databases. `dialects` has a module for each engine; the rest is what they all share."""
