"""Cases in JSON Lines and CSV files."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from harness.core.errors import SetupError
from harness.core.files import write_whole
from harness.core.formatting import shorten
from harness.core.jsonio import Json, check_values, encode
from harness.evals.cases import Case

MAX_BYTES = 100 * 2**20

_JSON, _CSV = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_OTHER_NAMES = {
    "name": ("id", "case", "case_name", "case_id"),
    "prompt": ("input", "question"),
    "expected": ("expected_output", "expected_answer", "answer"),
}
_FIELDS = (*_OTHER_NAMES, "turns", "history", "tags", "metadata")
_SYNONYMS = {word: field for field, words in _OTHER_NAMES.items() for word in words}
_TURN = re.compile(r"turn_?([0-9]{1,4})")
_TAG = re.compile(r"tags?[.:]\s*(.+)", re.IGNORECASE)
_BETWEEN_RECORDS = re.compile(r"[\s,]*")

Records = Iterator[tuple[int, Json]]  # each with the line at which it starts


def read_cases(path: str | PathLike[str]) -> list[Case]:
    """A field or column that a Case does not have goes into its `metadata`."""
    path = Path(path).expanduser()
    if not is_case_file(path):
        raise SetupError(f"Cannot read cases from {path}: its name must end in one of {', '.join(_JSON + _CSV)}.")
    try:
        cases = list(_cases((_csv_records if path.suffix.lower() in _CSV else _json_records)(_text_of(path))))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"Cannot read cases from {path}: {str(error).rstrip('.')}.") from None
    if not cases:
        raise SetupError(f"{path} holds no case.")
    return cases


def is_case_file(path: Path) -> bool:
    return path.suffix.lower() in _JSON + _CSV


def write_cases(path: Path, cases: Iterable[Case]) -> None:
    """As JSON Lines. `expected` is there even where it is unknown, to be filled in."""

    def line(case: Case) -> bytes:
        fields = {name: getattr(case, name) for name in _FIELDS}
        return encode({name: value for name, value in fields.items() if value or name == "expected"}) + b"\n"

    try:
        write_whole(path, b"".join(map(line, cases)))
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _text_of(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file as UTF-8, in Excel as 'CSV UTF-8'") from None


def _json_records(text: str) -> Records:
    """An object may span lines, and all may stand in one array."""
    check_values(text)
    decoder, position, line = json.JSONDecoder(), 0, 1
    while (gap := _BETWEEN_RECORDS.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno} is not JSON: {error.msg}") from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise ValueError(f'line {line} must hold an object such as {{"prompt": "Hi"}}, not {record!r:.60}')
            yield line, record
        line += text.count("\n", gap.end(), position)


def _csv_records(text: str) -> Records:
    """The header is the first row that names a prompt, so a title may stand above it. Cells stay text."""
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _header(lines)
    rows, line = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True), start + 2
    if repeated := [name for name, times in Counter(map(_word, header)).items() if name and times > 1]:
        raise ValueError(f"line {start + 1} has two columns called {repeated[0]!r}")
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise ValueError(f"line {line} has more cells than the header. Quote a cell that holds {delimiter!r}")
            if any(cells) and cells != header:
                yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
            line = start + rows.line_num + 2
    except csv.Error as error:
        raise ValueError(f"the row at line {line} is not CSV: {error}") from None


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = [
                cell.strip()
                for cell in next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if any(
                word in ("prompt", "turns", *_OTHER_NAMES["prompt"]) or _TURN.fullmatch(word)
                for word in map(_word, cells)
            ):
                return number, delimiter, cells
    raise ValueError("it has no header with a column called prompt, input, question or turn 1")


def _cases(records: Records) -> Iterator[Case]:
    lines: dict[str, int] = {}
    unnamed: Counter[str] = Counter()
    for line, record in records:
        try:
            fields = _fields(record)
            if not (name := str(fields.pop("name", "")).strip()):
                opening = shorten(str(Case("unnamed", **fields).prompts[0]), 40)
                unnamed[opening] += 1
                name = opening if unnamed[opening] == 1 else f"{opening} #{unnamed[opening]}"
            case = Case(name, **fields)
            if case.name in lines:
                raise SetupError(f"The name {case.name!r:.80} is also at line {lines[case.name]}.")
        except SetupError as error:
            raise ValueError(f"line {line}: {error}".replace(" 'unnamed'", "")) from None
        lines[case.name] = line
        yield case


def _fields(record: Json) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    turns, extras = {}, dict[str, Json](tags={}, metadata={})
    spoken_for = {_word(key) for key in record}
    for key, value in record.items():
        word = _word(key)
        field = word if word in _FIELDS else _SYNONYMS.get(word)
        if value is None:
            continue
        if field and field not in fields and (field == word or field not in spoken_for):
            fields[field] = (
                value if field in _OTHER_NAMES else _tags(value) if field == "tags" else _structured(key, value)
            )
        elif turn := _TURN.fullmatch(word):
            turns[int(turn[1])] = value
        elif tag := _TAG.fullmatch(key):
            extras["tags"][tag[1]] = value
        else:
            extras["metadata"][key] = value
    if turns:
        fields["turns"] = [turns[number] for number in sorted(turns)]
    for name, extra in extras.items():
        given = fields.get(name, {})
        fields[name] = given | extra if isinstance(given, dict) else given
    return fields


def _tags(given: Any) -> Any:
    """They may be a list or a cell of words, each `NAME=VALUE` or a name, whose value is then true."""
    if isinstance(given, str):
        given = _structured("tags", given) if given.startswith(("[", "{")) else re.split("[,;]", given)
    if not (isinstance(given, list) and all(isinstance(word, str) for word in given)):
        return given
    pairs = (word.partition("=") for word in given if word.strip())
    return {name.strip(): value.strip() or "true" for name, _, value in pairs}


def _structured(name: str, value: Any) -> Any:
    """A CSV cell holds a list or an object as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise SetupError(f"{name} must be a JSON list or object, not {value!r:.60}.") from None


def _word(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())
