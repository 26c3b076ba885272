"""The rule types, a module for each family. To add one, write a function under `@statistic_rule` or `@RuleType`."""

from streamcheck.dqdl.rule_types import COMPILERS, RULE_TYPES
from streamcheck.dqdl.rules import analyzers, anomalies, columns, files, references, rows, schema  # noqa: F401

# Imported from here, these hold every rule type.
__all__ = ["COMPILERS", "RULE_TYPES"]
