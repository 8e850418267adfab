"""The table of findings."""

import sqlite3
from typing import Any

_INSERT = "INSERT INTO findings VALUES (?, ?, ?, ?, ?)"


def open_database(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE IF NOT EXISTS findings (report, section, verdict, note, run_id)")
    return database


def add(database: sqlite3.Connection, report: str, section: str, verdict: str, note: str, run_id: str) -> None:
    """A second finding on one section corrects the first."""
    with database:
        database.execute("DELETE FROM findings WHERE run_id = ? AND section = ?", [run_id, section])
        database.execute(_INSERT, [report, section, verdict, note, run_id])


def publish(draft: sqlite3.Connection, database: sqlite3.Connection, report: str) -> list[Any]:
    """The draft's findings replace those of the report's last review, in one transaction. Returns the whole table."""
    with database:
        database.execute("DELETE FROM findings WHERE report = ?", [report])
        database.executemany(_INSERT, rows(draft))
        return rows(database)


def rows(database: sqlite3.Connection) -> list[Any]:
    return database.execute("SELECT * FROM findings ORDER BY report, section").fetchall()
