"""Figures and recorded text as people read them, in the terminal, in errors and on web pages alike."""

from __future__ import annotations

import re

# Control characters but for tab and newline, lone surrogates, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, as_json: bool = False) -> str:
    """The text, with each character that a terminal would act on written as an escape."""

    def spell(found: re.Match[str]) -> str:
        code = ord(found[0])
        return f"\\u{code:04x}" if as_json or code > 0xFF else f"\\x{code:02x}"

    return _UNPRINTABLE.sub(spell, text.replace("\r\n", "\n"))


def shorten(text: str, width: int) -> str:
    """The text on one line, cut to `width` characters."""
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None, unpriced_calls: int = 0) -> str:
    """A total says how many calls it leaves out."""
    if amount is None:
        return f"no price for {count(unpriced_calls, 'call')}" if unpriced_calls else "no price"
    size = abs(amount)
    digits = 2 if size >= 1 or not size else 4 if size >= 0.001 else 6
    shown = f"{'-' if amount < 0 else ''}${size:,.{digits}f}"
    return f"{shown} + {count(unpriced_calls, 'unpriced call')}" if unpriced_calls else shown


def duration(milliseconds: float | None) -> str:
    """As in "250 ms", "1.5 s" or "2 h 5 min"."""
    if milliseconds is None:
        return "unfinished"
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    if minutes < 2:
        return f"{milliseconds / 1000:.1f} s"
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours < 24 else f"{count(hours // 24, 'day')} {hours % 24} h"
