"""Trino."""

from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Engine

from streamcheck.engines.catalogue import TEMPORAL
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.drivers import ConnectionUse, Driver
from streamcheck.engines.errors import MeasureError
from streamcheck.values.error_text import GAP

if TYPE_CHECKING:
    from sqlglot.expressions import Expr


class TrinoDriver(Driver):
    packages = ("trino",)
    extra = "trino"

    def create_engine(self, url: URL, use: ConnectionUse, **options: Any) -> Engine:
        # The default zone is that of whoever runs it.
        return super().create_engine(url, use, connect_args={"timezone": "UTC"}, **options)

    def has_reached_server(self, cursor: Any) -> bool:
        """A statement gets its id once the server has it."""
        return getattr(cursor, "query_id", "") is not None

    def error_message(self, error: Any, *known: str) -> str:
        message, code = super().error_message(error, *known), getattr(error, "error_name", None)
        return f"{message} ({code})" if code and GAP in message else message

    def error_text(self, error: Any) -> str:
        """Its own text is a repr, with a query id that would make each repeat of one fault look new."""
        return str(error.message) if hasattr(error, "query_id") else super().error_text(error)

    def quotes_no_rows(self, error: Any) -> bool:
        """Only an error in the statement's text has a place in it."""
        return not hasattr(error, "query_id") or bool(error._error.get("errorLocation"))


class Trino(Dialect):
    sqlglot = "trino"
    driver = TrinoDriver()
    passing_fault = (
        r"^(failed to (execute|fetch)|error (429|50\d))|name=(SERVER_(STARTING_UP|SHUTTING_DOWN)|"
        r"NO_NODES_AVAILABLE|REMOTE_(TASK_ERROR|HOST_GONE)|TOO_MANY_REQUESTS_FAILED|PAGE_TRANSPORT_\w+|"
        r"QUERY_QUEUE_FULL|CLUSTER_OUT_OF_MEMORY),"
    )
    lineage_server = ("trino", 8080)

    keeps_case = False
    utc_timestamp = "TIMESTAMP '{} UTC'"
    json = "JSON {}"
    double = "DOUBLE"
    wide_integer = "DECIMAL(38, 0)"
    regex_match = "regexp_like({value}, {pattern})"
    regex_flavour = "java"
    is_nan = "is_nan({})"
    instant_of_text = "from_iso8601_timestamp(replace({wall}, ' ', 'T') || {offset})"
    arrays = "from one"
    array_type = "array(%"

    max_columns = 200
    describe = "SHOW COLUMNS FROM {table}"
    type_of = "SELECT typeof(({query} LIMIT 0))"
    set_zone = "SET TIME ZONE {zone}"

    def from_spark(self, node: "Expr") -> "Expr | None":
        from sqlglot import exp

        from streamcheck.engines import spark_gaps as gaps

        if isinstance(node, exp.Posexplode) and not isinstance(node.parent, exp.Lateral):
            raise MeasureError(f"on {self.name}, write posexplode in a LATERAL VIEW")
        # Spark reads instants, and times written as text, in the session's zone. Trino keeps each value's own zone.
        if isinstance(node, exp.Column) and gaps.node_kind(node) == "timestamptz":
            is_read = isinstance(node.parent, exp.Func | exp.Add | exp.Sub | exp.Paren)  # a bare column can still prune
            return exp.AtTimeZone(this=node.copy(), zone=gaps.call("current_timezone")) if is_read else None
        if isinstance(node, exp.Literal) and node.is_string and isinstance(node.parent, gaps.COMPARISONS):
            kinds = set(map(gaps.node_kind, node.parent.iter_expressions()))
            return exp.cast(node, "date" if "date" in kinds else "timestamp") if kinds.intersection(TEMPORAL) else None
        return (
            gaps.whole_part(node)
            or gaps.text_compared(node)
            or gaps.zero_start(node)
            or gaps.escaped_like(node)
            or gaps.days_added(node)
        )


TRINO = Trino("trino")
