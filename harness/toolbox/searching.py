"""Web search, through the ddgs package or a backend of the user's."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

from harness.agent.cutting import whole_words
from harness.agent.tools import Tool
from harness.core.errors import SetupError, ToolError
from harness.runtime.live.execution import call
from harness.toolbox.extras import import_extra

Hits = Iterable[Mapping[str, Any]]
Backend = Callable[[str, int], Hits | Awaitable[Hits]]

_SNIPPET_CHARS = 500


def _ddgs(query: str, count: int) -> Hits:
    ddgs, errors = import_extra("ddgs", "web"), import_extra("ddgs.exceptions", "web")
    try:
        hits = ddgs.DDGS().text(query, max_results=count)
    except errors.DDGSException as error:
        if str(error).startswith("No results"):
            return []
        raise ToolError(f"The search failed: {error}", kind="search_failed", retryable=True) from None
    return [{"title": hit["title"], "url": hit["href"], "snippet": hit["body"]} for hit in hits]


def search_tool(backend: Backend = _ddgs, *, results: int = 5, timeout: float = 20.0) -> Tool:
    """`search` with a backend of yours: `backend(query, count)`, sync or async, gives dicts of title, url, snippet."""
    if not callable(backend) or results < 1:
        raise SetupError("search_tool() takes a function of a query and a count, and results= of 1 or more.")

    async def search(query: str) -> list[dict[str, str]] | str:
        """Search the web. Each result has a title, a URL and a snippet."""
        if not query.strip():
            raise ToolError("The query is empty.", kind="invalid_input")
        hits = await call(partial(backend, query, results))
        return [_tidy(hit) for hit in islice(hits, results)] or "No results. Try other words."

    return Tool(search, timeout=timeout, retries=1, read_only=True)


def _shortened(text: str) -> str:
    return (
        line if len(line := " ".join(text.split())) <= _SNIPPET_CHARS else whole_words(line, _SNIPPET_CHARS - 1) + "…"
    )


def _tidy(hit: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(hit, Mapping) or not hit.get("url"):
        raise ToolError(
            f"A search backend gives dicts of title, url and snippet. One {type(hit).__name__} had no url.", fatal=True
        )
    title, snippet = (_shortened(str(hit.get(name) or "")) for name in ("title", "snippet"))
    return {"title": title, "url": str(hit["url"]), "snippet": snippet}


search = search_tool()
