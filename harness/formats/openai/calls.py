"""Put streamed tool calls together. Compatible servers repeat, renumber and leave out the ids and indexes."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.core.jsonio import Json, dumps
from harness.formats.base import as_object, as_string, parse_call, without


@dataclass(slots=True)
class _Draft:
    index: object
    fields: Json = field(default_factory=dict)
    name: str = ""
    fragments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        return bool(self.fragments) and _is_object(self.arguments())

    def arguments(self) -> str:
        """Some servers send all the arguments so far in each chunk, or the whole again at the end."""
        joined = "".join(self.fragments)
        if len(self.fragments) > 1 and not _is_object(joined) and _is_object(last := self.fragments[-1]):
            before = "".join(self.fragments[:-1])
            if _is_object(before) or (len(self.fragments) > 2 and all(map(last.startswith, self.fragments))):
                return last
        return joined


class StreamedCalls:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def add(self, chunk: Json) -> None:
        function = as_object(chunk.get("function"))
        name, arguments = as_string(function.get("name")), function.get("arguments")
        if not (draft := self._continued(chunk.get("index"), chunk.get("id"), name)):
            self._drafts.append(draft := _Draft(chunk.get("index")))
        for key, value in without(chunk, "index", "function").items():
            if key == "custom" and key in draft.fields:  # a tool that takes free text
                draft.fields[key]["input"] = draft.fields[key].get("input", "") + as_string(value.get("input"))
            elif not draft.fields.get(key):
                draft.fields[key] = value
        if name != draft.name and not draft.fragments:
            draft.name += name
        draft.name = draft.name or name
        if arguments:
            draft.fragments.append(arguments if isinstance(arguments, str) else dumps(arguments))

    def whole(self) -> list[Json]:
        return [
            draft.fields
            | ({} if "custom" in draft.fields else {"function": {"name": draft.name, "arguments": draft.arguments()}})
            for draft in self._drafts
        ]

    def _continued(self, index: object, call_id: object, name: str) -> _Draft | None:
        """The call that a chunk goes on with, or None if it starts one."""
        by_id = [draft for draft in self._drafts if call_id and draft.fields.get("id") == call_id]
        by_index = [draft for draft in self._drafts if index is not None and draft.index == index]
        both = [draft for draft in by_id if draft.index == index]
        if not name:  # an id and an index that are both new start a call whose name comes later
            is_new = call_id and index is not None
            return next(reversed(both or by_id or by_index or ([] if is_new else self._drafts)), None)
        if not (found := both or by_index or ([] if call_id or index is not None else self._drafts)):
            return None
        draft = found[-1]
        if not draft.name or (both and (name == draft.name or not draft.fragments)):
            return draft
        if not draft.fragments:  # the name comes in pieces or again, unless this is another call without arguments
            return None if call_id or index is None else draft
        return draft if name == draft.name and not draft.is_whole() else None


def _is_object(text: str) -> bool:
    return text.rstrip().endswith("}") and parse_call("", "", text).input is not None
