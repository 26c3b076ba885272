"""The arguments of each check type. The SQL ones are those of Airflow's operators."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from streamcheck.config.base import Duration, Name, Names, Section, Text, as_list, read_beside_config
from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import Place
from streamcheck.values.messages import Severity
from streamcheck.values.numbers import exact


def _inline_or_file(text: str, info: ValidationInfo) -> str:
    is_path = text.lower().endswith((".sql", ".hql")) and "\n" not in text
    sql = read_beside_config(text, info) if is_path else text
    if not sql.strip():
        raise ValueError(f"{text} is empty")
    return sql


Code = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]
ColumnName = Annotated[Text, StringConstraints(min_length=1)]  # a name may start or end with a space
SqlOrFile = Annotated[Code, AfterValidator(_inline_or_file)]


class PlacedSection(Section):
    """A section that can say where its keys stand, for problems that are found after reading."""

    _keys: dict[str, Key] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_keys(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        section = handler(data)
        if isinstance(data, dict):
            section._keys = {str(key): key for key in data if isinstance(key, Key)}
        return section

    def place_of(self, key: str = "") -> Place:
        """Where `key` stands, or else where the section does."""
        found = self._keys.get(key) or next(iter(self._keys.values()), None)
        return found.place if found else Place("config")

    def as_written(self, key: str) -> Any:
        """The value of `key` with its ${VAR}s, to show."""
        return getattr(self._keys.get(key), "written", None) or getattr(self, key)


class CheckBase(PlacedSection):
    REFUSED = {
        "task_id": "write `name` instead",
        "hook_params": "put driver options in the connection's URL, under `connections`",
        "retry_on_failure": "leave it out; a failed check runs again when its date lands again",
        "retries": "leave it out; database faults are retried without being asked",
        "execution_timeout": "write `timeout` instead",
        "dag": "leave it out; a check belongs to the dataset that lists it",
        "depends_on_past": "set it on the dataset, not on a check",
    }

    type: str
    name: Name
    """Unique within the dataset. The default is the check's type."""
    severity: Severity = "error"
    """With `warn`, a failure makes the run `warn`, not `fail`."""
    params: dict[str, Any] = {}
    """Values for templates, as `params.x`. They add to the dataset's."""
    connection: Name | None = None
    """The default is the dataset's."""
    conn_id: Name | None = None
    """Airflow's name for `connection`."""
    database: Name | None = None
    """Another database on the connection's server."""
    scope: Literal["partition", "table"] = "partition"
    """With `table`, the check sees every date's rows."""
    timeout: Duration | None = None
    """How long each of the check's statements may run."""
    labels: dict[str, Text] = {}
    """Copied into the check's results."""

    @model_validator(mode="before")
    @classmethod
    def _name_after_type(cls, data: Any) -> Any:
        return {**data, "name": data.get("type")} if isinstance(data, dict) and "name" not in data else data

    @model_validator(mode="after")
    def _one_connection(self) -> Self:
        if self.connection and self.conn_id:
            raise ValueError("give `connection` or `conn_id`, not both")
        return self


Sensitivity = Literal["low", "medium", "high"]


class AnomalyCheck(CheckBase):
    """Compares metrics with a forecast from their own history."""

    REFUSED = {
        **CheckBase.REFUSED,
        "sensitivity": "set it on the dataset, where it governs all anomaly checks together",
        "metrics_thresholds": "list the expressions under `metrics`; their thresholds are learnt",
        "table": "an anomaly check watches its dataset's table; declare a dataset for the other one",
    }

    type: Literal["anomaly"]
    metrics: Annotated[tuple[Code, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])] = Field(
        default=("COUNT(*)",), min_length=1
    )
    """SQL aggregates that give a number, such as `SUM(amount)`."""
    by: Names = ()
    """Columns whose values are judged one by one."""


class MonitorCheck(CheckBase):
    """Watches the schema, the volume, each column and each segment, with no rules to keep."""

    REFUSED = {
        **CheckBase.REFUSED,
        "sensitivity": "set it on the dataset, where it governs all forecasts together",
        "table": "a monitor watches its dataset's table; declare a dataset for the other one",
    }

    type: Literal["monitor"]
    columns: Names = ()
    """The columns to watch. By default, all that the table has."""
    exclude: Names = ()
    """Columns to leave alone."""
    by: Names = ()
    """Columns whose values are segments, besides those that are found to have few values."""
    key: Names = ()
    """The columns that tell which row is which, where the same ones come in every partition."""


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


class RowsCheck(CheckBase):
    table: Code | None = None
    """The default is the dataset's partition. A table named here is filtered only as Airflow would filter it."""


class IntervalCheck(RowsCheck):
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


class ColumnCheck(RowsCheck):
    """Holds statistics of columns to bounds."""

    type: Literal["column"]
    column_mapping: dict[ColumnName, Annotated[dict[Statistic, ColumnRule], Field(min_length=1)]] = Field(min_length=1)
    partition_clause: Text | None = None
    accept_none: bool = True
    """A NULL statistic counts as 0."""


class TableRule(Section):
    check_statement: Code
    partition_clause: Text | None = None


class TableCheck(RowsCheck):
    """Each statement must be true: of every row, or once if it aggregates."""

    type: Literal["table"]
    checks: dict[Name, TableRule] = Field(min_length=1)
    partition_clause: Text | None = None
    accept_none: bool = False
    """A statement passes when there are no rows."""


class DqdlCheck(RowsCheck):
    """Rules in AWS Glue's Data Quality Definition Language."""

    type: Literal["dqdl"]
    rules: Text | None = None
    ruleset: Names = ()
    """Names of files in the rulesets folder, without `.dqdl`."""
    references: dict[str, Code] = {}
    """The dataset or table behind each alias. A dataset is read at the same date, a table whole."""
    partition_clause: Text | None = None

    @model_validator(mode="after")
    def _has_rules(self) -> Self:
        if bool(self.rules) == bool(self.ruleset):
            raise ValueError("give either `rules` or `ruleset`")
        return self


BuiltInTest = Literal["not_null", "unique", "accepted_values", "relationships"]


class DbtCheck(CheckBase):
    """One of dbt's data tests. These are read from its manifest, and hold SQL, never a template."""

    type: Literal["dbt"]
    name: Text  # dbt spells out a test's arguments, at any length
    test: BuiltInTest | None = None
    """Without it, `sql` is run."""
    column: str = ""
    values: tuple[str, ...] = ()
    to: str = ""
    field: str = ""
    where: str | None = None
    sql: str | None = None
    """As dbt compiled it."""
    reads: str | None = None
    """What its Jinja reads that makes that SQL go stale, such as run_started_at."""
    expires_at: AwareDatetime | None = None
    relation: str | None = None
    """The model's name in that SQL."""
    limit: int | None = None
    fail_calc: str = "count(*)"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"


Check = Annotated[
    SqlCheck
    | ValueCheck
    | IntervalCheck
    | ThresholdCheck
    | ColumnCheck
    | TableCheck
    | DqdlCheck
    | AnomalyCheck
    | MonitorCheck
    | DbtCheck,
    Discriminator("type"),
]
