"""One dataset: where its rows are, how they are partitioned, and what happens when a partition lands."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime
from functools import cached_property
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamcheck.config.base import Duration, Name, Names, Section, Text, as_list
from streamcheck.config.catalogs import catalog_of
from streamcheck.config.checks import Check, Code, PlacedSection, Sensitivity
from streamcheck.config.files import FileOptions
from streamcheck.config.holidays import HolidaysOrCountry
from streamcheck.config.sources import LandedWhen
from streamcheck.config.steps import Step
from streamcheck.values.calendar import Calendar, Grain, Partition
from streamcheck.values.date_formats import EPOCH_UNITS, DateFormat
from streamcheck.values.errors import did_you_mean
from streamcheck.values.paths import lies_beneath
from streamcheck.values.privacy import is_listed

NOT_EMPTY = "not_empty"
MOST_PARTS = 1000
MOST_EXPLAINING = 20
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'{did_you_mean(name, available_timezones())}") from None
    return name


def _weekday(name: Any) -> int:
    for number, day in enumerate(_WEEKDAYS):
        if str(name).lower() in (day, day[:3]):
            return number
    raise ValueError(f"{name!r} is not a weekday, such as mon or friday")


Weekday = Annotated[int, BeforeValidator(_weekday, json_schema_input_type=str)]


class Partitioning(Section):
    column: Code = "ds"
    """A date, timestamp, text or number column, or an SQL expression."""
    hour_column: Code | None = None
    """For hourly data whose date and hour are in two columns."""
    format: Text | None = None
    """How a text or number column spells the date: strftime codes, or epoch_s, epoch_ms, epoch_us or epoch_ns."""
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    grain: Annotated[Grain, BeforeValidator(lambda grain: "hour" if grain == "60m" else grain)] = "day"
    """A day, hour, week or month, or a number of minutes that divides an hour."""
    week_starts: Weekday = Field(default="monday", validate_default=True)
    """The first day of a week."""

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.grain, self.timezone, self.week_starts)

    @property
    def spelling(self) -> DateFormat | None:
        """The `format`, if it is strftime codes."""
        if not self.format or self.format in EPOCH_UNITS:
            return None
        return DateFormat(self.format, self.calendar.days if self.hour_column else self.calendar)

    @model_validator(mode="after")
    def _tells_partitions_apart(self) -> Self:
        calendar = self.calendar
        if self.week_starts and self.grain != "week":
            raise ValueError("`week_starts` needs `grain: week`")
        if self.hour_column and self.grain != "hour":
            minutes = ": for minutes, make `column` an expression that gives a timestamp" * calendar.splits_hours
            raise ValueError(f"`hour_column` needs `grain: hour`{minutes}")
        if spelling := self.spelling:
            if spelling.head is None:
                raise ValueError(
                    f"the format '{self.format}' does not name one {calendar.noun}, before any finer time; "
                    f"use codes such as {calendar.digits_format}, or epoch_s, epoch_ms, epoch_us or epoch_ns"
                )
            is_local = not spelling.has_zone or (self.timezone == "UTC" and "%z" not in spelling.written.lower())
            if not (is_local or spelling.is_iso):
                raise ValueError(
                    f"the format '{self.format}' has a time zone, which is read only in ISO text: "
                    "make `column` an expression that gives a timestamp"
                )
        return self


class Deadline(Section):
    after: Duration
    """How long after its end a partition may land."""
    weekdays: tuple[Weekday, ...] = Field(default=tuple(range(7)), min_length=1)
    """The weekdays whose partitions are expected."""

    def expects(self, partition: Partition) -> bool:
        return partition.wall_start.weekday() in self.weekdays


def _partition_shorthand(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "none":
        raise ValueError(f"write `none`, or a mapping such as {{column: {value}}}")
    return None if isinstance(value, str) else value


def _deadline_shorthand(value: Any) -> Any:
    if isinstance(value, str) and value.lower() == "none":
        return None
    return value if value is None or isinstance(value, dict | Deadline) else {"after": value}


def _columns_or_none(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if names and len(names) > MOST_EXPLAINING:
        raise ValueError(f"it takes at most {MOST_EXPLAINING} columns")
    return () if names and len(names) == 1 and names[0].lower() == "none" else names


def part_name(values: Mapping[str, str]) -> str:
    return "/".join(f"{key}={value}" for key, value in sorted(values.items()))


class Dataset(PlacedSection):
    REFUSED = {
        "conn_id": "write `connection` instead",
        "dagrun_timeout": "write `timeout` instead",
        "schedule": "leave it out; a landing starts a run, and `deadline` reports one that never comes",
    }

    name: Name = ""
    """Taken from the dataset's key."""
    extends: Names = ()
    """Templates to start from."""
    connection: Name | None = None
    """Optional when there is only one."""
    table: Code | None = None
    files: Code | None = None
    """A path or glob of Parquet, CSV or JSON Lines files."""
    file_options: FileOptions = Field(default_factory=FileOptions)
    delta: Code | None = None
    """The folder of a Delta table."""
    iceberg: Code | None = None
    """An Iceberg table, as catalog.namespace.table, or the path of its metadata file."""
    branch: Text | None = None
    """The Iceberg branch or tag to read, in place of main."""
    watch: Duration | None = None
    """How often a worker looks for new commits to the Delta or Iceberg table."""
    lookback: Duration = Field(default="7d", validate_default=True)
    """How far back a landing with no date looks for partitions that have changed."""
    where: Code | None = None
    """Narrows the dataset, for everything that reads or writes it."""
    owner: Text | None = None
    runbook: Text | None = None
    gauges: Literal["all", "brief"] = "all"
    """With `brief`, /metrics leaves out an empty backlog, and items that pass, but for the row count and forecasts."""
    partition: Annotated[
        Partitioning | None,
        BeforeValidator(_partition_shorthand, json_schema_input_type=Partitioning | Literal["none"]),
    ] = Field(default_factory=Partitioning)
    start_date: date | None = None
    """Nothing before this date is read as the dataset's past."""
    allow_empty: bool = False
    params: dict[str, Any] = {}
    """Values for templates, as `params.x`."""
    checks: tuple[Check, ...] = ()
    sample_columns: Names = ()
    """Columns to show from a few failing rows. Without them, no row leaves the database."""
    private: Names = ()
    """Columns whose values are never shown, not even as a common category or as a least or greatest value."""
    explain_by: Annotated[Names | None, AfterValidator(_columns_or_none)] = None
    """The columns to try as the cause of a failure, or `none`. By default, those with few values."""
    sensitivity: Sensitivity = "medium"
    """How readily monitors and anomaly checks alarm, for the dataset as a whole."""
    holidays: HolidaysOrCountry = None
    """Dates on which a change of volume only warns, such as US. The default is the config's; `none` has none."""
    timeout: Duration | None = None
    """How long a whole run may take."""
    landed_when: Annotated[
        tuple[LandedWhen, ...], BeforeValidator(as_list, json_schema_input_type=LandedWhen | list[LandedWhen])
    ] = ()
    """Which events on the source topics announce this dataset."""
    quiet_period: Duration | None = None
    """Wait until no landing has come for this long."""
    deadline: Annotated[
        Deadline | None, BeforeValidator(_deadline_shorthand, json_schema_input_type=Deadline | str)
    ] = None
    """How late a partition may land. Left out, it is learnt; `none` turns that off."""
    parts: dict[Name, Annotated[Names, Field(min_length=1)]] = {}
    """A partition runs once each of these has landed, such as {region: [eu, us]}."""
    settles_after: Duration | None = None
    """How long after a partition's end its rows keep arriving."""
    depends_on: Names = ()
    """The datasets that this one is made from. It starts and blocks nothing."""
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    upstream: Names = ()
    """Run once all of these datasets have passed the same date."""
    before: tuple[Step, ...] = ()
    on_pass: tuple[Step, ...] = ()
    on_fail: tuple[Step, ...] = ()

    @cached_property
    def calendar(self) -> Calendar:
        return self.partition.calendar if self.partition else Calendar()

    @cached_property
    def first_partition(self) -> Partition | None:
        if self.start_date is None:
            return None
        return self.calendar.containing(datetime.combine(self.start_date, datetime.min.time()))

    @cached_property
    def part_names(self) -> tuple[str, ...]:
        """Every combination of the values in `parts`, such as `region=eu`."""
        combinations = product(*self.parts.values()) if self.parts else ()
        return tuple(dict.fromkeys(part_name(dict(zip(self.parts, each, strict=True))) for each in combinations))

    def holiday(self, partition: Partition) -> str | None:
        """The name of the holiday that it falls on. A week or a month falls on none."""
        if self.holidays is None or self.calendar.joins_days:
            return None
        return self.holidays.name_of(partition.wall_start.date())

    @property
    def excuses_volume(self) -> bool:
        """Whether a change of volume only warns on some dates."""
        return bool(self.settles_after or self.holidays)

    @property
    def hidden_columns(self) -> list[str]:
        """A column that `sample_columns` names may be shown, even if it is private."""
        return [column for column in self.private if not is_listed(column, self.sample_columns)]

    @property
    def learns_deadline(self) -> bool:
        return "deadline" not in self.model_fields_set

    @property
    def why_date_is_needed(self) -> str | None:
        """Why a look at its rows cannot tell which partitions have landed, if that is so."""
        if self.has_commits:
            return None
        if not self.has_rows:
            return "it has no `table` or `files` to look at"
        return "its `before` steps have to know which date to load" if self.before else None

    @property
    def has_rows(self) -> bool:
        """False when every check brings its own SQL or table."""
        return bool(self.table) or self.is_embedded

    @property
    def is_embedded(self) -> bool:
        """Whether streamcheck itself reads its rows, and no database of the user's."""
        return bool(self.files) or self.has_commits

    @property
    def has_commits(self) -> bool:
        return bool(self.delta or self.iceberg)

    @property
    def has_steps(self) -> bool:
        return bool(self.before or self.on_pass or self.on_fail)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(given := [key for key in ("table", "files", "delta", "iceberg") if getattr(self, key)]) > 1:
            raise ValueError(f"give `{given[0]}` or `{given[1]}`, not both")
        if self.branch and not self.iceberg:
            raise ValueError("`branch` is for an `iceberg` table")
        if self.iceberg and catalog_of(self.iceberg) and self.iceberg.count(".") < 2:
            raise ValueError("`iceberg` is catalog.namespace.table, or a path with a / in it")
        if self.watch and not self.has_commits:
            raise ValueError("`watch` looks for the commits of a `delta` or `iceberg` table")
        if self.watch and self.parts:
            raise ValueError("a commit does not say which of the `parts` it is: announce them, and leave out `watch`")
        if prod(map(len, self.parts.values())) > MOST_PARTS:
            raise ValueError(f"`parts` has more than the limit of {MOST_PARTS:,} combinations")
        if self.settles_after and self.partition is None:
            raise ValueError("`settles_after` counts from a partition's end, and the dataset has `partition: none`")
        if self.deadline and self.calendar.joins_days and len(set(self.deadline.weekdays)) < len(_WEEKDAYS):
            raise ValueError(f"a {self.calendar.noun} has every weekday: leave out the deadline's `weekdays`")
        if self.where and not self.has_rows:
            raise ValueError("`where` narrows the dataset's `table` or `files`, and it has neither")
        if not (self.checks or self.has_steps or (self.has_rows and not self.allow_empty)):
            raise ValueError("nothing here could ever fail: add `checks`, such as [{type: monitor}] for a start")
        names = Counter([NOT_EMPTY] * (self.has_rows and not self.allow_empty) + [check.name for check in self.checks])
        if repeated := [name for name, count in names.items() if count > 1]:
            taken = "a built-in check" if repeated[0] == NOT_EMPTY else "another check"
            raise ValueError(f"the name '{repeated[0]}' is taken by {taken}: give each check a `name` of its own")
        for sampled, private in product(self.sample_columns, self.private):
            if lies_beneath(private, sampled):
                raise ValueError(f"a sample of '{sampled}' would show the private '{private}': name the fields to show")
        why = "each of its `parts` is of one date" if self.parts else self.why_date_is_needed
        for claim in self.landed_when:
            claim.check_fits(self.calendar, why_date_is_needed=why if self.partition else None)
        return self
