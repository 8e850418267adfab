"""Templates, and how recorded text, images and figures get into them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from yarl import URL

from harness.agent.outputs import IMAGE_TYPES
from harness.analysis import charts
from harness.analysis.transcript import arguments, reply_parts
from harness.core.errors import SetupError
from harness.core.files import sql_of
from harness.core.formatting import count, dollars, duration, printable, shorten
from harness.core.home import Home
from harness.core.jsonio import Json, dumps
from harness.formats.base import as_blocks, as_object

_MAX_MARKDOWN_CHARS = 100_000  # longer text is shown as it is


@dataclass(frozen=True)
class Visit:
    home: Home
    url: URL
    given: Mapping[str, str]  # from the path, the query and the form

    def get(self, name: str) -> str:
        return self.given.get(name, "").strip()

    def pager(self, total: int, size: int, holding: int = 0) -> Pager:
        """Unless a page is asked for, the one that holds the item numbered `holding`, from 0."""
        asked = self.get("page") or str(holding // size + 1)
        if not (asked.isdecimal() and len(asked) < 10):
            raise SetupError(f"The page must be a number, not {asked!r}.")
        last = max(1, -(-total // size))
        return Pager(min(max(int(asked), 1), last), last, size, total)

    def render(self, template: str, *, status: int = 200, **values: Any) -> web.Response:
        page = _TEMPLATES.get_template(f"{template}.html").render(visit=self, **values)
        return web.Response(text=printable(page), status=status, content_type="text/html")


Page = Callable[[Visit], web.Response]


@dataclass(frozen=True)
class Pager:
    number: int
    last: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


sql = partial(sql_of, __package__)


class _Markdown(MarkdownIt):
    """No HTML and no images, so that text loads nothing. Links go to the web only, and never into the viewer."""

    def __init__(self) -> None:
        super().__init__("js-default", {"breaks": True})
        self.disable("image")
        for cell in ("th", "td"):  # their alignment would be an inline style
            self.add_render_rule(f"{cell}_open", lambda *_, tag=cell: f"<{tag}>")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


_MARKDOWN = _Markdown()


def _markdown(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text) if len(text) > _MAX_MARKDOWN_CHARS else Markup(_MARKDOWN.render(text))


def _image(block: Json) -> str | None:
    """Only a picture that the cassette itself holds."""
    source = as_object(block.get("source"))
    is_held = source.get("type") == "base64" and source.get("media_type") in IMAGE_TYPES
    return f"data:{source['media_type']};base64,{source.get('data')}" if is_held else None


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, indent=2)


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["charts"] = charts
_TEMPLATES.filters |= {
    "arguments": arguments,
    "blocks": as_blocks,
    "clock": _clock,
    "counted": count,
    "dollars": dollars,
    "duration": duration,
    "image": _image,
    "markdown": _markdown,
    "pretty": _pretty,
    "reply_parts": reply_parts,
    "shorten": shorten,
    "thousands": "{:,}".format,
}
