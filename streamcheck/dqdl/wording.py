"""Glue's names for metrics, in words."""

import re
from functools import lru_cache

_NAME = re.compile(r"\w+\.(.*?)(?:\.(?:ColumnValues|ColumnDataType|DataFreshness))?\.(\w+)(?:\((.*)\))?", re.DOTALL)
_WORDS = {
    "RowCount": "the number of rows",
    "ColumnCount": "the number of columns",
    "DuplicateRowCount": "the number of rows that repeat another",
    "DistinctValuesCount": "the number of distinct values in {}",
    "ZerosCount": "the number of zeros in {}",
    "UniqueValueRatio": "the share of the values of {} that occur once",
    "ColumnCorrelation": "the correlation of {}",
    "CustomSQL": "the query's result",
    "ShareBelow": "the share of {} below {}",
    "RowCountMatch": "the ratio of rows to those of {}",
    "AggregateMatch": "the ratio of the aggregates of {}",
    "SchemaMatch": "the share of columns that match {}",
    **dict.fromkeys(("ReferentialIntegrity", "DatasetMatch"), "the share of rows that match {}"),
    **dict.fromkeys(("Compliance", "PatternMatch", "LengthCompliance"), "the share of good rows"),
}


@lru_cache(maxsize=4096)  # every verdict has one
def in_words(name: str) -> str:
    """Column.amount.StandardDeviation becomes "the standard deviation of amount"."""
    if not (found := _NAME.fullmatch(name)):
        return name
    scope, metric, argument = found.groups()
    scope = scope.replace(",", " and ")
    if metric == "DuplicateRowCount" and scope != "*":
        return f"{_WORDS[metric]} in {scope}"
    if metric in _WORDS:
        return _WORDS[metric].format(scope, argument)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", metric).lower()
    return f"the {words}" if scope == "*" else f"the {words} of {scope}"
