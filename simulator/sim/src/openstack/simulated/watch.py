"""The driver's window on the services' databases.

Prints the rows that watch.sql selects as a line of JSON, whenever they change. Reads operating
statuses to give to Octavia's objects, each a line of JSON, and ends with its input.
"""

import json
import re
import sys
import threading
from pathlib import Path
from typing import Any

from . import database

PAUSE = 0.2
# The type that booleans are stored as.
TINYINT = 1
SQL = Path(__file__).with_suffix(".sql").read_text()
QUERIES = dict(re.findall(r"^-- (\w+)\n(.*?);", SQL, re.MULTILINE | re.DOTALL))
TABLES = sorted(set(re.findall(r"(?:FROM|JOIN) (\w+\.\w+)", SQL)))


def rows(cursor: Any, query: str) -> list[dict[str, Any]]:
    cursor.execute(query)
    return [
        {
            name: bool(value) if kind == TINYINT and value is not None else value
            for (name, kind, *_), value in zip(cursor.description, row, strict=True)
        }
        for row in cursor.fetchall()
    ]


def snapshot(cursor: Any) -> str:
    cursor.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
    found = {name: rows(cursor, query) for name, query in QUERIES.items()}
    cursor.execute("COMMIT")
    return json.dumps(found)


def watch(writer: threading.Thread) -> None:
    cursor = database.connect().cursor()
    last_sums, last = None, None
    while writer.is_alive():
        # One cheap statement says whether the others are worth running.
        cursor.execute("CHECKSUM TABLE " + ", ".join(TABLES))
        sums = cursor.fetchall()
        if sums != last_sums and (now := snapshot(cursor)) != last:
            print(now, flush=True)
            last = now
        last_sums = sums
        writer.join(PAUSE)


def write() -> None:
    cursor = database.connect().cursor()
    for change in map(json.loads, sys.stdin):
        cursor.execute(
            f"UPDATE octavia.{change['table']} SET operating_status = %s"
            " WHERE id = %s AND provisioning_status <> 'DELETED'",
            (change["status"], change["id"]),
        )


def main() -> None:
    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    watch(writer)


main()
