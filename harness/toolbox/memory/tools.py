"""`Memory`: the tools `remember` and `recall`, and the same notes from Python."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from harness.agent.context import Context
from harness.agent.tools import Tool
from harness.cassette.identity import require_identifying
from harness.cassette.mask.masker import is_masked
from harness.cassette.mask.secrets import Secrets
from harness.core.errors import SetupError, ToolError
from harness.core.jsonio import canonical, well_formed
from harness.runtime.scope import current_scope
from harness.toolbox.memory.embedding import Embed, embed_with_onnx, off_the_loop
from harness.toolbox.memory.store import Note, NoteStore, SandboxNotes

MAX_CHARS = 2000  # of a note or a query: about as much as the default model reads
MAX_RESULTS = 100


class Memory:
    """Notes in `folder` that are recalled by meaning. `per` names the tag that says whose notes a run may use.

    `embed` is a function from a list of texts to their vectors, or the folder of an ONNX sentence model.
    """

    name = "memory"

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        per: str | None = None,
        embed: Embed | str | os.PathLike[str] | None = None,
        results: int = 5,
    ) -> None:
        if not (per is None or (isinstance(per, str) and per)):
            raise SetupError(f'per= takes the name of a tag, such as "user", not {per!r}.')
        if not (isinstance(results, int) and 1 <= results <= MAX_RESULTS):
            raise SetupError(f"results= takes a number from 1 to {MAX_RESULTS}, not {results!r}.")
        if not callable(embed):
            embed = partial(embed_with_onnx, None if embed is None else _absolute(embed))
        self._real, self._per, self._results = NoteStore(_absolute(folder), embed), per, results
        self._sandboxes: defaultdict[str, SandboxNotes] = defaultdict(partial(SandboxNotes, self._real, embed))
        self._tools = [
            Tool(self._remember, name="remember", idempotent=True),
            Tool(self._recall, name="recall", read_only=True),
        ]

    @property
    def _store(self) -> NoteStore | SandboxNotes:
        sandbox = current_scope().sandbox
        return self._sandboxes[sandbox] if sandbox else self._real

    def connect(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Opens nothing: the store and the model wait for the first call."""
        return nullcontext(self._tools)

    def add(self, texts: str | Sequence[str], person: object = None) -> None:
        """`person` is the value of the `per` tag. A note that is there already only gets today's date."""
        secrets, owner = Secrets(), self._owner(person)
        if notes := [secrets.hide(_checked(text)) for text in ([texts] if isinstance(texts, str) else texts)]:
            self._store.add(owner, notes)

    def search(self, query: str, person: object = None) -> list[Note]:
        """The closest first."""
        return self._store.nearest(self._owner(person), _checked(query), self._results)

    def notes(self, person: object = None) -> list[Note]:
        """The oldest first."""
        return self._store.all(self._owner(person))

    def delete(self, *notes: Note | int | Sequence[Note | int]) -> None:
        listed: list[Any] = [note for each in notes for note in (each if isinstance(each, list | tuple) else [each])]
        if unfit := [note for note in listed if not isinstance(note, Note | int)]:
            raise SetupError(f"delete takes notes or their ids, not {unfit[0]!r:.60}.")
        self._store.delete([note.id if isinstance(note, Note) else note for note in listed])

    async def _remember(self, ctx: Context[Any], text: str) -> str:
        """Save one fact for later conversations, as a short sentence that can be understood alone."""
        with self._for_a_tool(ctx, text) as person:
            await off_the_loop(partial(self.add, text, person))
        return "Remembered."

    async def _recall(self, ctx: Context[Any], query: str) -> list[dict[str, str]] | str:
        """Find facts that were saved in earlier conversations, by meaning. The closest come first, relevant or not."""
        with self._for_a_tool(ctx, query) as person:
            found = await off_the_loop(partial(self.search, query, person))
        return [{"note": note.text, "saved": f"{note.saved_at:%Y-%m-%d}"} for note in found] or "Nothing is saved yet."

    @contextmanager
    def _for_a_tool(self, ctx: Context[Any], text: str) -> Iterator[str | None]:
        """Gives whose notes these are. A refusal goes to the model, and a broken store or embedder fails the run."""
        person = ctx.tags.get(self._per) if self._per else None
        try:
            self._owner(person)
            _checked(text)
        except SetupError as error:
            raise ToolError(str(error), kind="refused") from None
        try:
            yield person
        except Exception as error:
            why = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
            raise ToolError(why, kind="memory_unavailable", fatal=True) from error

    def _owner(self, person: object) -> str:
        if self._per is None:
            if person is not None:
                raise SetupError("This Memory has no per=, so its notes are everyone's. Leave the person out.")
            return ""
        if str(person).strip() in ("", "None"):  # a tag whose value is None is stored as that word
            raise SetupError(f"Notes are kept for each value of the tag {self._per!r}, and none was given.")
        if is_masked(str(person)):
            raise SetupError(f"The tag {self._per!r} is known only in its masked form, so it opens nobody's notes.")
        require_identifying(self._per, str(person))
        return canonical([self._per, well_formed(str(person))]).decode()


def _checked(text: str) -> str:
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_CHARS):
        raise SetupError(f"A note or a query is text of 1 to {MAX_CHARS:,} characters.")
    return str(well_formed(text.strip()))


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()
