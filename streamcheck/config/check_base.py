"""What every check type takes."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from streamcheck.config.base import Duration, Name, Section, Text, read_beside_config
from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import Place
from streamcheck.values.results import Severity


def _inline_or_file(text: str, info: ValidationInfo) -> str:
    is_path = text.lower().endswith((".sql", ".hql")) and "\n" not in text
    sql = read_beside_config(text, info) if is_path else text
    if not sql.strip():
        raise ValueError(f"{text} is empty")
    return sql


Code = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]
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
    REFUSED: ClassVar[Mapping[str, str]] = {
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
