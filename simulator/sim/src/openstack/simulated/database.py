"""MariaDB."""

from pathlib import Path
from typing import Any

import pymysql

from . import STATE, processes

PORT = 3306


def options() -> list[str]:
    return [
        f"--defaults-file={Path('etc/mariadb.cnf').resolve()}",
        f"--basedir={Path('software/mariadb/usr').resolve()}",
        f"--datadir={(STATE / 'mariadb').resolve()}",
    ]


def with_libraries() -> list[str]:
    """A prefix for commands, which lets them find the libraries that came with MariaDB."""
    folders = Path("software/mariadb").resolve().glob("**/lib/*-linux-gnu")
    return ["env", "LD_LIBRARY_PATH=" + ":".join(map(str, folders))]


def create() -> None:
    installer = "software/mariadb/usr/bin/mariadb-install-db"
    method = "--auth-root-authentication-method=normal"
    processes.run("mariadb", *with_libraries(), installer, *options(), method)


def start(daemons: processes.Daemons) -> None:
    server = "software/mariadb/usr/sbin/mariadbd"
    daemons.start("mariadb", *with_libraries(), server, *options())
    daemons.wait_until(lambda: processes.is_listening(PORT), "MariaDB")


def connect() -> Any:
    return pymysql.connect(host="127.0.0.1", port=PORT, user="root", autocommit=True)
