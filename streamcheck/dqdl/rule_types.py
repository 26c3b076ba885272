"""Which function compiles each rule type."""

from collections.abc import Callable

from streamcheck.checks.item import Item
from streamcheck.dqdl.errors import RuleError
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rules import columns, files, references, rows, schema
from streamcheck.dqdl.statistic import Statistic, held_to

_ONE_NUMBER: dict[str, Callable[[RuleContext], Statistic]] = {
    "RowCount": columns.row_count,
    "ColumnCount": schema.column_count,
    "Completeness": columns.completeness,
    "Uniqueness": columns.uniqueness,
    "UniqueValueRatio": columns.unique_value_ratio,
    "DistinctValuesCount": columns.distinct_values_count,
    "DuplicateRowCount": columns.duplicate_row_count,
    "Entropy": columns.entropy,
    "Mean": columns.mean,
    "Sum": columns.total,
    "StandardDeviation": columns.standard_deviation,
    "Variance": columns.variance,
    "ZerosCount": columns.zeros_count,
    "Range": columns.value_range,
    "InterquartileRange": columns.interquartile_range,
    "Skewness": columns.skewness,
    "Kurtosis": columns.kurtosis,
    "ColumnCorrelation": columns.correlation,
    "CustomSql": references.custom_number,
    "ReferentialIntegrity": references.referential_integrity,
    "DatasetMatch": references.dataset_match,
    "RowCountMatch": references.row_count_match,
    "SchemaMatch": schema.schema_match,
    "AggregateMatch": references.aggregate_match,
    "FileUniqueness": files.file_uniqueness_ratio,
}
_SEVERAL_NUMBERS: dict[str, Callable[[RuleContext], list[Statistic]]] = {
    "ColumnLength": rows.lengths,
    "ColumnValues": lambda context: [*rows.extremes(context), *rows.lengths(context)],
    "FileSize": files.file_sizes,
}
# Every other type holds its one number to its condition.
_RULES: dict[str, Callable[[RuleContext], Item]] = {
    "ColumnExists": schema.column_exists,
    "ColumnNamesMatchPattern": schema.column_names_match_pattern,
    "IsComplete": columns.is_complete,
    "IsUnique": columns.is_unique,
    "IsPrimaryKey": columns.is_primary_key,
    "ColumnLength": rows.column_length,
    "ColumnValues": rows.column_values,
    "ColumnDataType": rows.column_data_type,
    "DataFreshness": rows.data_freshness,
    "CustomSql": references.custom_sql,
    "FileFreshness": files.file_freshness,
    "FileSize": files.file_size,
    "FileUniqueness": files.file_uniqueness,
    "FileMatch": files.file_match,
}


def rule_item(context: RuleContext) -> Item:
    """Raises RuleError."""
    if context.rule.type == "DetectAnomalies":
        from streamcheck.dqdl.rules.anomalies import detect_anomalies  # it brings in numpy

        return detect_anomalies(context)
    if context.rule.type in _RULES:
        return _RULES[context.rule.type](context)
    return held_to(context, _ONE_NUMBER[context.rule.type](context), context.condition)


def statistics_of(context: RuleContext) -> list[Statistic]:
    """What a rule type measures, given only its parameters. Raises RuleError."""
    kind = context.rule.type
    if kind in _ONE_NUMBER:
        return [_ONE_NUMBER[kind](context)]
    if kind in _SEVERAL_NUMBERS:
        return _SEVERAL_NUMBERS[kind](context)
    raise RuleError(f"{kind} measures nothing without a condition")
