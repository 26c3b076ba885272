"""Database URLs."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from streamcheck.config.base import Duration, Section, config_folder
from streamcheck.values.secrets import MASKS, remember_secret

FILE_ENGINES = ("sqlite", "duckdb")
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)


def _database_url(text: str, info: ValidationInfo) -> str:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(re.sub(r"^postgres://", "postgresql://", text.strip()))
    except (ArgumentError, ValueError):
        raise ValueError("not a database URL, such as postgresql://user:password@host/database") from None
    if "@" in f"{url.host}{url.database}" and url.get_backend_name() not in FILE_ENGINES:
        raise ValueError("the URL has more than one @: write %40 for one in the password, or use ${VAR}")
    remember_secret(url.password or "")
    if url.get_backend_name() in FILE_ENGINES and url.host:
        raise ValueError(f"a file's URL has three slashes, or four for an absolute path: {url.drivername}:///shop.db")
    for option, values in url.normalized_query.items():
        for value in values if _SECRET_OPTION.search(option) else ():
            remember_secret(value)
    if url.get_backend_name() in FILE_ENGINES and url.database and not url.database.startswith((":memory:", "md:")):
        url = url.set(database=str(config_folder(info) / os.path.expanduser(url.database)))  # noqa: PTH111 - it never raises
    MASKS.add_made_from(text, str(url.set(query={})))  # how messages name it
    return url.render_as_string(hide_password=False)


DatabaseUrl = Annotated[str, AfterValidator(_database_url)]
"""A SQLAlchemy URL. The path of a database file is made absolute."""


class ConnectionSettings(Section):
    """A URL alone is enough."""

    url: DatabaseUrl = Field(repr=False)
    max_connections: int = Field(default=8, ge=1, le=256)
    """How many statements one process runs there at a time."""
    timeout: Duration = Field(default="1h", validate_default=True)
    """How long a statement may run, unless its check says otherwise."""

    @model_validator(mode="before")
    @classmethod
    def _url_alone(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data
