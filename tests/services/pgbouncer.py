"""PgBouncer in front of a PostgreSQL server, pooling by transaction."""

import os
import shutil
from pathlib import Path
from typing import Any

from tests.services.postgres import PASSWORD, USER, Postgres
from tests.services.server import HOST, Server, find_program


class PgBouncer(Server):
    """It takes turns among `size` backends for each database, so that a client seldom gets the same one twice."""

    def __init__(self, postgres: Postgres, size: int = 3) -> None:
        self._program = find_program("pgbouncer", "install PgBouncer", [Path("/usr/sbin")])
        super().__init__()
        self._target, self._size = postgres.port, size

    def url(self, direct: str) -> str:
        """A URL of the server, through the pooler."""
        return direct.replace(f":{self._target}/", f":{self.port}/", 1)

    def process_options(self) -> dict[str, Any]:
        # It refuses to run as root.
        return {"user": "nobody"} if os.geteuid() == 0 else {}

    def prepare(self) -> None:
        if owner := self.process_options().get("user"):
            shutil.chown(self.folder, owner)
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "plain",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": self._size,
            "server_round_robin": 1,
        }
        lines = ["[databases]", f"* = host={HOST} port={self._target}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def command(self) -> list[str | Path]:
        return [self._program, "pgbouncer.ini"]
