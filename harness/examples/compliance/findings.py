"""The table of findings. Those of a review count only once it has completed, and then replace the report's last."""

import sqlite3
from typing import Any


def open_database(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE IF NOT EXISTS findings (report, section, verdict, note, run_id)")
    database.execute("CREATE TABLE IF NOT EXISTS unfinished (run_id PRIMARY KEY)")
    return database


def add(database: sqlite3.Connection, report: str, section: str, verdict: str, note: str, run_id: str) -> None:
    """A second finding on one section corrects the first."""
    with database:
        database.execute("INSERT OR IGNORE INTO unfinished VALUES (?)", [run_id])
        database.execute("DELETE FROM findings WHERE run_id = ? AND section = ?", [run_id, section])
        database.execute("INSERT INTO findings VALUES (?, ?, ?, ?, ?)", [report, section, verdict, note, run_id])


def publish(database: sqlite3.Connection, report: str, run_id: str) -> None:
    with database:
        database.execute("DELETE FROM findings WHERE report = ? AND run_id NOT IN unfinished", [report])
        database.execute("DELETE FROM unfinished WHERE run_id = ?", [run_id])


def discard_unless_published(database: sqlite3.Connection, run_id: str) -> None:
    with database:
        database.execute("DELETE FROM findings WHERE run_id = ? AND run_id IN unfinished", [run_id])
        database.execute("DELETE FROM unfinished WHERE run_id = ?", [run_id])


def published(database: sqlite3.Connection) -> list[Any]:
    return database.execute("SELECT * FROM findings WHERE run_id NOT IN unfinished ORDER BY report, section").fetchall()
