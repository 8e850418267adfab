"""The templates, and how recorded text, images and figures get into them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PackageLoader, StrictUndefined

from harness.agent.attachments import IMAGE_TYPES
from harness.analysis.diagnosis.commands import PLACEHOLDERS
from harness.analysis.tool_errors import is_text_error
from harness.analysis.transcript import arguments, reply_parts, signature
from harness.core.files import sql_of
from harness.core.formatting import count, dollars, duration, printable, shorten
from harness.core.jsonio import Json, dumps
from harness.formats.base import as_blocks, as_object
from harness.reports.dashboards import page as dashboard_page
from harness.ui.markdown import is_web_link, prose

sql = partial(sql_of, __package__)


def render(template: str, **values: Any) -> str:
    return printable(_TEMPLATES.get_template(f"{template}.html").render(**values))


def run_link(run_id: object, at: object = None) -> str:
    """The address of a run, at a step or a tool call if one is given."""
    return f"/runs/{quote(str(run_id), safe='')}" + (f"?{urlencode({'step': at})}" if at else "")


def conversation_link(run_id: object, turn: int | None = None) -> str:
    return f"/conversations/{quote(str(run_id), safe='')}" + (f"?turn={turn}" if turn else "")


def _cell_link(columns: Sequence[str], row: Sequence[Any], index: int) -> str | None:
    """A column that ends in run_id links to that run. A row's `path` is a place in its own run, not in a parent."""
    cells, column = dict(zip(columns, row, strict=True)), columns[index]
    own = "run_id" if "run_id" in cells else next((name for name in columns if name.endswith("run_id")), "")
    place = "step" if "path" not in cells and isinstance(cells.get("step"), str) else "path"  # as in `path AS step`
    if not row[index]:
        return None
    if column == place and cells.get(own):
        return run_link(cells[own], row[index])
    if column.endswith("run_id"):
        return run_link(row[index], cells.get(place) if column == own else None)
    return conversation_link(row[index]) if column == "conversation_id" else None


def _image(block: Json) -> str | None:
    """The picture as a URL, but only if the cassette itself holds it."""
    source = as_object(block.get("source"))
    is_held = source.get("type") == "base64" and source.get("media_type") in IMAGE_TYPES
    return f"data:{source['media_type']};base64,{source.get('data')}" if is_held else None


def _telling_tags(tags: dict[str, str]) -> list[tuple[str, str]]:
    """A trial's variant and case first, and without the tags in which an eval keeps its books."""
    of_trial = [(name, tags[name]) for name in ("eval.variant", "eval.case", "eval.suite") if name in tags]
    return of_trial + [(name, value) for name, value in tags.items() if not name.startswith("eval.")]


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, indent=2)


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader(__package__), FileSystemLoader(dashboard_page.TEMPLATES)]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= dashboard_page.PANEL_GLOBALS | {
    "cell_link": _cell_link,
    "conversation_link": conversation_link,
    "placeholders": PLACEHOLDERS,
    "run_link": run_link,
}
_TEMPLATES.tests |= {
    "in_flight": lambda attempt, run: run.is_in_flight(attempt),
    "text_error": is_text_error,
    "web_link": is_web_link,
}
_TEMPLATES.filters |= {
    "arguments": arguments,
    "blocks": as_blocks,
    "clock": _clock,
    "counted": count,
    "dollars": dollars,
    "duration": duration,
    "image": _image,
    "prose": prose,
    "pretty": _pretty,
    "reply_parts": reply_parts,
    "shorten": shorten,
    "signature": signature,
    "telling_tags": _telling_tags,
    "thousands": "{:,}".format,
}
