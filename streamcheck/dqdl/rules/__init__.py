"""The rule types, a module for each family. To add one, write a function under `@statistic_rule` or `@RuleType`."""

from streamcheck.dqdl.rule_types import COMPILERS, RULE_TYPES
from streamcheck.dqdl.rules import analyzers, anomalies, columns, files, references, rows, schema

# Importing the modules fills the two tables, so import those from here.
__all__ = ["COMPILERS", "RULE_TYPES", "analyzers", "anomalies", "columns", "files", "references", "rows", "schema"]
