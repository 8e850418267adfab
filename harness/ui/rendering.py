"""The templates, and how recorded text, images and figures get into them."""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PackageLoader, StrictUndefined

from harness.agent.attachments import IMAGE_TYPES
from harness.analysis.diagnosis.commands import PLACEHOLDERS
from harness.analysis.tool_errors import is_text_error
from harness.analysis.transcript import arguments, reply_parts, signature, stop_detail, stopped_short
from harness.core.files import sql_of
from harness.core.formatting import count, dollars, duration, printable, shorten
from harness.core.home import Home
from harness.core.jsonio import Json, dumps
from harness.formats.base import as_blocks, as_object, as_string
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
    own = next((name for name in ("path_run_id", "run_id", *columns) if name in cells and name.endswith("run_id")), "")
    place = "step" if "path" not in cells and isinstance(cells.get("step"), str) else "path"  # as in `path AS step`
    if not row[index]:
        return None
    if column == place and cells.get(own):
        return run_link(cells[own], row[index])
    if column.endswith("run_id"):
        return run_link(row[index], cells.get(place) if column == own else None)
    return conversation_link(row[index]) if column == "conversation_id" else None


@dataclass(frozen=True)
class Attachment:
    url: str
    is_image: bool = False  # to be drawn, which only a picture that the cassette holds may be
    file_name: str = ""  # to download it under, if the cassette holds it
    media_type: str = ""
    size: int = 0


def _attachment(block: Json) -> Attachment:
    source = as_object(block.get("source"))
    if source.get("type") != "base64":
        return Attachment(as_string(source.get("url")))
    media_type, data = as_string(source.get("media_type")), as_string(source.get("data"))
    if media_type in IMAGE_TYPES:
        return Attachment(f"data:{media_type};base64,{data}", is_image=True)
    name = "document.pdf" if media_type == "application/pdf" else "attachment.bin"  # never one that would be run
    return Attachment(f"data:application/octet-stream;base64,{data}", False, name, media_type, len(data) * 3 // 4)


def _without_base64(text: str) -> str:
    """Audio, video and encrypted content, in a block that is shown as JSON."""
    return re.sub(r'"[A-Za-z0-9+/_=-]{400,}"', lambda found: f'"({len(found[0]) - 2:,} encoded characters)"', text)


def _with_home(command: str, home: Home) -> str:
    ours, dashes, program = command.partition(" -- ")
    return f"{ours} --home {shlex.quote(str(home.root))}{dashes}{program}"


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
    "stopped_short": stopped_short,
    "text_error": is_text_error,
    "web_link": is_web_link,
}
_TEMPLATES.filters |= {
    "arguments": arguments,
    "attachment": _attachment,
    "blocks": as_blocks,
    "clock": _clock,
    "counted": count,
    "dollars": dollars,
    "duration": duration,
    "prose": prose,
    "pretty": _pretty,
    "reply_parts": reply_parts,
    "shorten": shorten,
    "signature": signature,
    "since": lambda moment: max(0, time.time() - moment) * 1e3,
    "stop_detail": stop_detail,
    "telling_tags": _telling_tags,
    "thousands": "{:,}".format,
    "with_home": _with_home,
    "without_base64": _without_base64,
}
