"""The arguments of each check type. The SQL ones are those of Airflow's operators."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, PlainValidator, model_validator

from streamcheck.config.anomaly import AnomalyCheck
from streamcheck.config.base import Name, Names, Section, Text
from streamcheck.config.check_base import CheckBase, Code, SqlOrFile
from streamcheck.values.numbers import exact


def _tolerance(value: Any) -> Fraction:
    percent = isinstance(value, str) and value.strip().endswith("%")
    number = exact(value.strip().removesuffix("%") if percent else value)
    if number is None or isinstance(value, bool) or not 0 <= number < math.inf:
        raise ValueError(f"{value!r} is not a tolerance, such as 0.1 or 10%")
    return Fraction(number) / (100 if percent else 1)


def _scalar(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise ValueError("expected a single value")
    return value


Tolerance = Annotated[Fraction, PlainValidator(_tolerance, json_schema_input_type=float | str)]
Scalar = Annotated[Any, AfterValidator(_scalar)]


class QueryCheck(CheckBase):
    sql: SqlOrFile
    """One query, or the path of a .sql or .hql file."""
    parameters: dict[str, Any] | list[Any] | None = None
    """Bind values, in the driver's own placeholder style."""


class SqlCheck(QueryCheck):
    """Passes when every cell of the query's first row is truthy."""

    type: Literal["sql"]


class ValueCheck(QueryCheck):
    """Passes when every cell of the query's first row is `pass_value`."""

    type: Literal["value"]
    pass_value: Scalar
    tolerance: Tolerance | None = None


class ThresholdCheck(QueryCheck):
    """Passes when the query's first cell is within the bounds, which are numbers or queries."""

    type: Literal["threshold"]
    min_threshold: SqlOrFile
    max_threshold: SqlOrFile


class TableReader(CheckBase):
    table: Code | None = None
    """The default is the dataset's partition. A table named here is filtered only as Airflow would filter it."""


class IntervalCheck(TableReader):
    """Compares metrics with those of an earlier partition."""

    type: Literal["interval"]
    metrics_thresholds: dict[Code, Annotated[Decimal, Field(allow_inf_nan=False)]] = Field(min_length=1)
    """Each SQL aggregate, with the ratio that it must stay below."""
    date_filter_column: Code | None = None
    """The default is the dataset's partition column, or `ds` in the check's own table."""
    days_back: int = Field(default=-7, ge=-3660, le=3660)
    ratio_formula: Literal["max_over_min", "relative_diff"] = "max_over_min"
    ignore_zero: bool | None = None
    """Unset: a zero reference skips and a fall to zero fails. True: the fall warns. False: both fail."""
    reference: Literal["fresh", "stored", "last_good"] = "last_good"
    """Step back past empty and bad dates; or take the date `days_back` as it is, measured again or as stored."""
    by: Names = ()
    """Columns whose values are judged one by one."""


class ColumnRule(Section):
    equal_to: Scalar = None
    greater_than: Scalar = None
    geq_to: Scalar = None
    less_than: Scalar = None
    leq_to: Scalar = None
    tolerance: Tolerance | None = None
    partition_clause: Text | None = None

    @property
    def bounds(self) -> dict[str, Any]:
        names = ("equal_to", "greater_than", "geq_to", "less_than", "leq_to")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        bounds = self.bounds
        lower, upper = bounds.keys() & {"greater_than", "geq_to"}, bounds.keys() & {"less_than", "leq_to"}
        if not bounds:
            raise ValueError("give a bound: equal_to, greater_than, geq_to, less_than or leq_to")
        if len(lower) > 1 or len(upper) > 1 or ("equal_to" in bounds and len(bounds) > 1):
            raise ValueError("give equal_to alone, or at most one lower and one upper bound")
        if lower and upper:
            low, high = (exact(bounds[name]) for name in (*lower, *upper))
            inclusive = "geq_to" in bounds and "leq_to" in bounds
            if low is not None and high is not None and not (low <= high if inclusive else low < high):
                raise ValueError("no value lies between the lower and the upper bound")
        return self


Statistic = Literal["null_check", "distinct_check", "unique_check", "min", "max"]


class ColumnCheck(TableReader):
    """Holds statistics of columns to bounds."""

    type: Literal["column"]
    column_mapping: dict[Code, Annotated[dict[Statistic, ColumnRule], Field(min_length=1)]] = Field(min_length=1)
    partition_clause: Text | None = None
    accept_none: bool = True
    """A NULL statistic counts as 0."""


class TableRule(Section):
    check_statement: Code
    partition_clause: Text | None = None


class TableCheck(TableReader):
    """Each statement must be true: of every row, or once if it aggregates."""

    type: Literal["table"]
    checks: dict[Name, TableRule] = Field(min_length=1)
    partition_clause: Text | None = None
    accept_none: bool = False
    """A statement passes when there are no rows."""


class DqdlCheck(CheckBase):
    """Rules in AWS Glue's Data Quality Definition Language."""

    type: Literal["dqdl"]
    rules: Text | None = None
    ruleset: Names = ()
    """Names of files in the rulesets folder, without `.dqdl`."""
    references: dict[str, Code] = {}
    """The dataset or table behind each alias. A dataset is read at the same date, a table whole."""

    @model_validator(mode="after")
    def _has_rules(self) -> Self:
        if bool(self.rules) == bool(self.ruleset):
            raise ValueError("give either `rules` or `ruleset`")
        return self


Check = Annotated[
    SqlCheck | ValueCheck | IntervalCheck | ThresholdCheck | ColumnCheck | TableCheck | DqdlCheck | AnomalyCheck,
    Discriminator("type"),
]
