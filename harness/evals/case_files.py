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
from harness.core.files import read_text, write_output
from harness.core.formatting import shorten
from harness.core.jsonio import Json, check_values, encode
from harness.evals.cases import NAME_CHARS, Case

MAX_BYTES = 100 * 2**20
MAX_ROWS = 200_000

_JSON, _CSV = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_OTHER_NAMES = {
    "name": ("id", "case", "case_name", "case_id"),
    "prompt": ("input", "inputs", "question"),
    "expected": ("expected_output", "expected_answer", "answer", "ideal", "target", "reference", "ground_truth"),
}
_FIELDS = (*_OTHER_NAMES, "turns", "history", "tags", "metadata")
_MIDWAY = ("run", "at")  # beside a prompt, these are the user's own metadata
_SYNONYMS = {word: field for field, words in _OTHER_NAMES.items() for word in words}
_TURN = re.compile(r"turn_?([0-9]{1,4})")
_TAG = re.compile(r"tags?[.:]\s*(.+)", re.IGNORECASE)
_THOUSANDS_OR_FRACTION = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Other eval tools' fields that change what is asked or what counts as right, so they cannot be passed over as metadata.
_NOT_UNDERSTOOD = {
    "choices": "Write the choices into the prompt",
    "assert": "Give what is right as `expected`, and choose a scorer",
    "evaluators": "Give what is right as `expected`, and choose a scorer",
    "_expected": "Give what is right as `expected`, and choose a scorer",
}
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
        fields = {name: getattr(case, name) for name in (*_FIELDS, *_MIDWAY)}
        return encode({name: value for name, value in fields.items() if value or name == "expected"}) + b"\n"

    write_output(path, b"".join(map(line, cases)))


def _text_of(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return read_text(path)


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows")


def _json_records(text: str) -> Records:
    """An object may span lines, and all may stand in one array, which may be the `cases` of an object."""
    check_values(text)
    decoder, position, line, rows = json.JSONDecoder(), 0, 1, 0
    while (gap := _BETWEEN_RECORDS.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno} is not JSON: {error.msg}") from None
        if isinstance(value, dict) and isinstance(value.get("cases"), list):
            value = value["cases"]
        records = value if isinstance(value, list) else [value]
        _check_rows(rows := rows + len(records))
        for record in records:
            if not isinstance(record, dict):
                raise ValueError(f'line {line} must hold an object such as {{"prompt": "Hi"}}, not {record!r:.60}')
            yield line, record
        line += text.count("\n", gap.end(), position)


def _csv_records(text: str) -> Records:
    """A title may stand above the header. Cells stay text."""
    _check_rows(text.count("\n"))
    check_values(text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _header(lines)
    if repeated := [name for name, times in Counter(map(_word, header)).items() if name and times > 1]:
        raise ValueError(f"line {start + 1} has two columns called {repeated[0]!r}")
    for line, row in _rows(lines, start + 1, delimiter):
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header. Quote a cell that holds {delimiter!r}")
        if any(cells) and cells != header:
            record = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
            if delimiter == ";":
                _refuse_ambiguous_number(line, record)
            yield line, record


def _rows(lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """Spreadsheets quote the cells of a TSV file. Programs mostly do not, and then a quote is just a character."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], start + 1
    try:
        for row in reader:
            rows.append((line, row))
            line = start + reader.line_num + 1
    except csv.Error as error:
        if delimiter != "\t":
            raise ValueError(f"the row at line {line} is not CSV: {error}") from None
        return [(number, text.split("\t")) for number, text in enumerate(lines[start:], start + 1)]
    return rows


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Of the rows that name a prompt, the first that names the most fields, since a title may name one too."""
    candidates = []
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            row = next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])
            cells = [cell.strip() for cell in row]
            fields = [_SYNONYMS.get(word, "turns" if _TURN.fullmatch(word) else word) for word in map(_word, cells)]
            if "prompt" in fields or "turns" in fields or {*_MIDWAY} <= {*fields}:
                known = sum(field in _FIELDS for field in fields)
                candidates.append(((known, known / len(fields)), number, delimiter, cells))
    if not candidates:
        raise ValueError("it has no header with a column called prompt, input, question or turn 1")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _refuse_ambiguous_number(line: int, record: dict[str, str]) -> None:
    """Semicolons come from a spreadsheet that may write its decimals with a comma, and its thousands with a point."""
    for name, cell in record.items():
        if _SYNONYMS.get(_word(name), _word(name)) == "expected" and _THOUSANDS_OR_FRACTION.fullmatch(cell):
            whole, fraction = re.sub("[.,]", "", cell), cell.replace(".", ",") + "0"
            raise ValueError(f"line {line}: {cell} could be thousands or a fraction. Write {whole} or {fraction}")


def _cases(records: Records) -> Iterator[Case]:
    lines: dict[str, int] = {}
    unnamed: Counter[str] = Counter()
    for line, record in records:
        try:
            fields = _fields(record)
            name = str(fields.pop("name", "")).strip()
            if not name and "run" in fields:
                name = f"{fields['run']} at {fields.get('at', 1)}"
            elif not name:
                opening = shorten(str(Case("unnamed", **fields).prompts[0]), NAME_CHARS)
                fields["is_named_by_prompt"] = True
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
        if value and (advice := _NOT_UNDERSTOOD.get(word.rstrip("0123456789"))):
            raise SetupError(f"{key!r} is another tool's field, which would be passed over. {advice}.")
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
    if "prompt" in fields:
        fields |= _prompt_and_history(fields["prompt"])
    elif "turns" not in fields:
        fields |= {_word(key): extras["metadata"].pop(key) for key in [*extras["metadata"]] if _word(key) in _MIDWAY}
    if "expected" not in fields and isinstance(outputs := extras["metadata"].get("outputs"), dict):
        fields["expected"] = next(iter(outputs.values())) if len(outputs) == 1 else outputs
    for name, extra in extras.items():
        given = fields.get(name, {})
        fields[name] = given | extra if isinstance(given, dict) else given
    return fields


def _prompt_and_history(given: Any) -> dict[str, Any]:
    """Other tools wrap a prompt in an object, or give it as the last of a list of messages."""
    match given:
        case dict() if "type" not in given and len(given) == 1:
            return _prompt_and_history(*given.values())
        case dict() if "type" not in given:
            raise SetupError(
                f"The prompt is an object with {', '.join(given):.80}. Join what is to be sent into a text."
            )
        case [{"role": _}, *_] if given[0]["role"] in ("system", "developer"):
            raise SetupError("The prompt holds a system message. Remove it, and give its text to the agent as system=.")
        case [*history, {"role": "user", "content": prompt}]:
            return {"prompt": prompt} | ({"history": history} if history else {})
        case [{"role": _}, *_]:
            raise SetupError("The prompt is a list of messages that does not end with the user's.")
    return {"prompt": given}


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
