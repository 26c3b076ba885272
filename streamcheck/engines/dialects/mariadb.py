"""MariaDB."""

from streamcheck.engines.dialects.mysql import MySQL

MARIADB = MySQL("mariadb")
