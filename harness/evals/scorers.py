"""The usual scorers. Each takes what to expect, or a function from the case to that, or else uses `case.expected`."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import regex as re

from harness.cassette.calls import RecordedCall
from harness.cassette.mask.masker import MASKED
from harness.core.errors import SetupError
from harness.core.jsonio import dumps, loads, to_json
from harness.core.values import ToolCall
from harness.evals.scoring import Scorer
from harness.evals.trial import Score, Trial
from harness.events import NEVER_RAN

_MINUS = r"(?<![0-9a-z%)-])-"  # and not a hyphen, as in 10-12
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")  # 007 is a code, and no number
_DECIMAL_COMMA = re.compile(r"-?([0-9]+|[0-9]{1,3}(\.[0-9]{3})+),[0-9]+")
# A letter or digit of a script that puts spaces between words. Korean joins particles to its words, so it is left out.
_WORD = (
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]]"
)
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\u202f\u2212", "''\"\"  -")


def equals(expected: Any = None, *, name: str = "equals") -> Scorer:
    """The answer is this value. Space around text does not count, and text may spell a number or an object as JSON."""

    def check(trial: Trial, wanted: Any) -> Score:
        answer, wanted = to_json(trial.output), to_json(wanted)
        same = any(_same(answer, spelling) for spelling in _spellings(wanted))
        return Score(True) if same else _miss(f"Expected {_quoted(wanted)}, and got {_quoted(answer)}.", answer)

    return _scorer(name, expected, check)


def contains(expected: Any = None, *, name: str = "contains") -> Scorer:
    """The answer has these whole words, or all of a list, in any case. Numbers match by value. Keys do not count."""

    def check(trial: Trial, wanted: Any) -> Score:
        answer, listed = _text(trial.output), _parsed(wanted) if re.search('[",]', str(wanted)) else wanted
        pieces = [_text(each) for each in (listed if isinstance(listed, list | tuple | set) else [wanted])]
        if not (pieces and all(piece.strip() for piece in pieces)):
            raise SetupError("The text to look for is empty, so any answer would pass.")
        missing = next((piece for piece in pieces if not any(_is_in(each, answer) for each in _spellings(piece))), None)
        return Score(True) if missing is None else _miss(f"{_quoted(missing)} is not in {_quoted(answer)}.", answer)

    return _scorer(name, expected, check)


def calls(expected: Any = None, *, ignore: Collection[str] = (), name: str = "calls") -> Scorer:
    """The conversation made these tool calls in this order, and no others but to read-only or ignored tools.

    Each is a tool's name, `{"name": ..., "input": {...}}` or a `ToolCall`. Only the given arguments are compared.
    """

    def check(trial: Trial, wanted: Any) -> Score:
        listed = _parsed(wanted)
        plan = [_expected_call(each) for each in (listed if isinstance(listed, list | tuple) else [listed])]
        made = _calls_that_count(trial, {each.name for each in plan}, ignore)
        for planned, found in zip_longest(plan, made):
            if found is None:
                return Score(False, f"Expected {_shown(planned)} next, and no further call was made.")
            turn, recorded = found
            if planned is None or not _fits(recorded.call, planned):
                instead = _shown(planned) if planned else "no further call"
                said = f"Call {recorded.at} of turn {turn} was {_shown(recorded.call)}. Expected {instead}."
                return _miss(said, recorded.call.input, recorded.at, turn)
            if (error := recorded.final and recorded.final.result.error) in NEVER_RAN:
                said = f"Call {recorded.at} of turn {turn}, to {planned.name}, never ran ({error})."
                return Score(False, said, at=recorded.at, turn=turn)
        return Score(True)

    return _scorer(name, expected, check)


def _scorer(name: str, expected: Any, check: Callable[[Trial, Any], Score]) -> Scorer:
    def score(trial: Trial) -> Score:
        wanted = trial.case.expected if expected is None else expected(trial.case) if callable(expected) else expected
        if wanted is None:
            raise SetupError(f"The case {trial.case.name!r} does not say what is expected.")
        return check(trial, wanted)

    return Scorer(name, score, is_pass_or_fail=True)


def _miss(comment: str, actual: Any, at: str | None = None, turn: int | None = None) -> Score:
    if MASKED in dumps(actual):
        raise SetupError("A mask hides part of what was to be compared.")
    return Score(False, comment, at=at, turn=turn)


def _calls_that_count(trial: Trial, planned: set[str], ignore: Collection[str]) -> Iterator[tuple[int, RecordedCall]]:
    for number, turn in enumerate(trial.turns, 1):
        read_only = {tool.name for spec in turn.specs.values() for tool in spec.tools if tool.read_only}
        left_out = (read_only - planned) | {*ignore}
        yield from ((number, each) for each in turn.calls.values() if each.call.name not in left_out)


def _expected_call(given: Any) -> ToolCall:
    match given:
        case ToolCall():
            return given
        case str():
            return ToolCall("", given, {})
        case {"name": str(tool), "input": dict(arguments)}:
            return ToolCall("", tool, arguments)
        case {"name": str(tool), **rest} if not rest:
            return ToolCall("", tool, {})
    raise SetupError(f'An expected call is a name or {{"name": ..., "input": {{...}}}}, not {given!r:.80}.')


def _fits(made: ToolCall, planned: ToolCall) -> bool:
    given, wanted = made.input or {}, to_json(planned.input or {})
    return made.name == planned.name and all(name in given and given[name] == wanted[name] for name in wanted)


def _same(answer: Any, wanted: Any) -> bool:
    """By value, where text spells a number, a truth value or JSON."""
    if not (isinstance(answer, str) or isinstance(wanted, str)):
        return _same_value(answer, wanted)
    return _same_value(_value_of(answer), _value_of(wanted))


def _same_value(answer: Any, wanted: Any) -> bool:
    match answer, wanted:
        case dict(), dict():
            return answer.keys() == wanted.keys() and all(_same_value(answer[key], wanted[key]) for key in answer)
        case list(), list():
            return len(answer) == len(wanted) and all(map(_same_value, answer, wanted))
        case str(), str():
            return _plain(answer) == _plain(wanted)
    return bool(answer == wanted) and isinstance(answer, bool) == isinstance(wanted, bool)


def _value_of(given: Any) -> Any:
    if isinstance(given, float):
        return Decimal(repr(given))
    if not isinstance(given, str):
        return given
    text = _plain(given).strip()
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", ""))
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    spelt = _parsed(given)
    return spelt if isinstance(spelt, dict | list) else text


def _spellings(wanted: Any) -> list[Any]:
    """A spreadsheet may write 66.5 as 66,5."""
    text = wanted.strip() if isinstance(wanted, str) else ""
    if _DECIMAL_COMMA.fullmatch(text) and not _NUMBER.fullmatch(text):
        return [wanted, text.replace(".", "").replace(",", ".")]
    return [wanted]


def _is_in(piece: str, answer: str) -> bool:
    """A word is not found inside a longer one, nor a number inside a longer or a negative one."""
    whole, spelt = _parsed(answer), _parsed(piece)
    if isinstance(spelt, dict | list) and isinstance(whole, dict | list):
        piece, answer = dumps(spelt), dumps(whole)
    in_values = isinstance(whole, dict | list) and not isinstance(spelt, dict | list)
    text = _normalised(piece.strip())
    before = after = ""
    if text[0].isdigit():
        before = rf"(?<!\d)(?<!\d[.,])(?<!{_MINUS})"
    elif re.match(r"-\d", text):
        before = rf"(?={_MINUS})"
    elif re.match(_WORD, text[0], re.VERSION1):
        before = rf"(?<!{_WORD}|{_WORD}'(?=(?:s|t|d|m|ll|re|ve)\b))"  # nor is "t" a word in "don't"
    if text[-1].isdigit():
        after = r"(?!\d|\.\d|,\d{3})"
    elif re.match(_WORD, text[-1], re.VERSION1):
        after = rf"(?!{_WORD}|'t\b)"  # "can" is not in "can't"
    pattern = re.compile(before + re.escape(text) + after, re.VERSION1)
    return any(pattern.search(_normalised(each)) for each in (_values(whole) if in_values else [answer]))


def _plain(text: str) -> str:
    """With one spelling for characters that look alike, and that editors and spreadsheets exchange."""
    return unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)


def _values(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _values(each)]
    return [_text(value)]


def _normalised(text: str) -> str:
    """In one case, and with one spelling for each number: -$1,776.50 becomes $-1776.5."""
    text = re.sub(rf"{_MINUS}([$€£¥])", r"\1-", _plain(text.casefold()))
    text = re.sub(r"(?<![\d.])(?<!\d,)\d{1,3}(,\d{3})+(?!\d)", lambda number: number[0].replace(",", ""), text)
    text = re.sub(r"(?<![\w.)])\.(?=\d)", "0.", text)
    return re.sub(r"(?<!\d)(?<!\d\.)\d+\.\d+(?!\d|\.\d)", lambda number: number[0].rstrip("0").rstrip("."), text)


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return loads(value) if isinstance(value, str) else value
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(to_json(value))


def _quoted(value: Any) -> str:
    """Whole or not at all, since a mask would miss a secret that is cut in two."""
    text = f'"{value}"' if isinstance(value, str) else dumps(value)
    return text if len(text) <= 2000 else f"a text of {len(text):,} characters"


def _shown(call: ToolCall) -> str:
    arguments = (f"{name}={_quoted(to_json(value))}" for name, value in (call.input or {}).items())
    return f"{call.name}({', '.join(arguments)})"
