"""The whole of streamcheck.yaml, and its JSON Schema."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, PrivateAttr, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from streamcheck.config.base import Duration, FilePath, Name, Names, Secret, Section
from streamcheck.config.catalogs import Catalog
from streamcheck.config.connections import ConnectionSettings, DatabaseUrl
from streamcheck.config.dataset import Dataset
from streamcheck.config.dbt.settings import DbtSettings
from streamcheck.config.files import StorageSettings
from streamcheck.config.holidays import HolidaysOrCountry
from streamcheck.config.kafka import KafkaSettings
from streamcheck.config.notify import Destinations
from streamcheck.config.sources import EventSources, RegistrySettings
from streamcheck.values.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from streamcheck.config.dbt.manifest import Manifest


class Address(NamedTuple):
    host: str
    port: int


def parse_address(value: Any) -> Address:
    if isinstance(value, Address):
        return value
    text = str(value)
    parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
    if parts.port is None:
        raise ValueError(f"{text!r} is not a host and port, such as 127.0.0.1:9464")
    return Address(parts.hostname or "127.0.0.1", parts.port)


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    # It is empty when it comes from a variable that was left unset on purpose: ${PUBLIC_URL:-}
    if url and not (parts.scheme in ("http", "https") and parts.hostname):
        raise ValueError(f"{url!r} is not a web address, such as https://checks.example.org")
    return url


class Config(Section):
    """streamcheck.yaml"""

    kafka: KafkaSettings | None = None
    """Only the worker and the commands that publish or follow results need it."""
    sources: EventSources = ()
    """Other topics whose events announce partitions."""
    store: DatabaseUrl = Field(default="sqlite:///streamcheck.db", validate_default=True, repr=False)
    """Where runs and metrics are kept: SQLite, or PostgreSQL when there are several workers."""
    retention: Duration = Field(default="366d", validate_default=True)
    """How long the store keeps runs."""
    http: Annotated[Address, PlainValidator(parse_address, json_schema_input_type=str | int)] = Field(
        default="127.0.0.1:9464", validate_default=True
    )
    """Where /metrics, /healthz, /readyz and the status page are served."""
    http_token: Secret | None = Field(default=None, repr=False)
    """What the status page asks for when it is not on loopback."""
    public_url: Annotated[str, AfterValidator(_web_address)] | None = None
    """The status page's address, for links in alerts."""
    notify: Destinations = ()
    """Who is told of incidents."""
    connections: dict[
        Name, Annotated[ConnectionSettings, WithJsonSchema({"type": ["string", "object"]}, mode="validation")]
    ] = {}
    catalogs: dict[Name, Catalog] = Field(default={}, repr=False)
    """Iceberg catalogs, each with PyIceberg's properties."""
    storage: StorageSettings = Field(default_factory=StorageSettings)
    rulesets: FilePath = Field(default="rulesets", validate_default=True)
    """The folder of named DQDL rulesets."""
    include: Names = ()
    """Paths or globs of files with more `datasets` and `templates`."""
    templates: dict[Name, dict[str, Any]] = {}
    """Settings and checks that datasets share through `extends`."""
    holidays: HolidaysOrCountry = None
    """For the datasets that give none of their own."""
    dbt: DbtSettings | None = None
    datasets: Mapping[Name, Dataset] = {}

    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _files_read: tuple[Path, ...] = PrivateAttr(default=())
    _compiled: dict[str, Any] = PrivateAttr(default_factory=dict)
    _manifest: "Manifest | None" = PrivateAttr(default=None)

    @property
    def manifest(self) -> "Manifest | None":
        """dbt's, as it was when the config was read."""
        return self._manifest

    @property
    def compiled(self) -> dict[str, Any]:
        """Each dataset's compiled checks. Kept with the config, they outlast later edits to its rulesets."""
        return self._compiled

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    @property
    def files_read(self) -> tuple[Path, ...]:
        """The config, its includes, its SQL files and dbt's manifest."""
        return self._files_read

    @property
    def registries(self) -> dict[str, RegistrySettings]:
        """By the topic that is behind each."""
        return {source.topic: source.registry for source in self.sources if source.registry}

    @property
    def destinations(self) -> dict[str, str]:
        """The URLs of `notify`, by name."""
        return {each.name: each.url for each in self.notify}

    def read_all(self) -> None:
        """Raises ConfigError if it was loaded for one dataset, and the settings of another are wrong."""
        self.datasets.values()

    def dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise UsageError(f"there is no dataset '{name}'{did_you_mean(name, self.datasets)}")
        return self.datasets[name]


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        field = super().default_schema(schema)
        if not isinstance(schema.get("default"), str | int | float):
            field.pop("default", None)  # pydantic's spelling of it, such as PT30S, is not the config's
        return field

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return _or_variable(super().int_schema(schema))

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return _or_variable(super().bool_schema(schema))

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        choices = super().literal_schema(schema)
        return _or_variable(choices) if "enum" in choices else choices


def _or_variable(schema: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]}


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    sections, top = schema["$defs"], schema["properties"]
    connection = ConnectionSettings.model_json_schema(schema_generator=_AsWritten)
    top["connections"]["additionalProperties"] = {"anyOf": [{"type": "string"}, connection]}
    top["templates"]["additionalProperties"] = top["datasets"]["additionalProperties"]
    del sections["Dataset"]["properties"]["name"]
    for name, section in sections.items():
        if name.endswith("Check"):
            section["required"].remove("name")  # the loader names a check after its type
    return schema
