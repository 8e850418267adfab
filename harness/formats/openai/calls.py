"""Put streamed tool calls together. Compatible servers repeat, renumber and leave out the ids and indexes."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.core.jsonio import Json, dumps
from harness.formats.base import as_object, as_string, parse_call, unwrapped, without


@dataclass(slots=True)
class _Draft:
    index: object
    fields: Json = field(default_factory=dict)
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    changes_id: bool = False  # its chunks do not keep to one id

    def is_whole(self) -> bool:
        return _object_in(self.arguments()[-1]) is not None

    def arguments(self) -> list[str]:
        """Those of each call that came under this id and index, which is nearly always one.

        Some servers send all the arguments so far in each chunk, the whole again at the end, or {} before or after.
        """
        joined = "".join(self.fragments)
        if _object_in(joined) is not None:
            return [joined]
        calls: list[tuple[str, Json]] = []
        text = ""
        for fragment in self.fragments:
            text = fragment if fragment.startswith(text) else text + fragment
            if (found := _object_in(text)) is not None:
                if calls and calls[-1][1].items() <= found.items():
                    calls[-1] = text, found
                elif found or not calls:
                    calls.append((text, found))
                text = ""
        return [each for each, _ in calls] if calls and not text.strip() else [joined]


class StreamedCalls:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def add(self, chunk: Json) -> None:
        function = as_object(chunk.get("function"))
        name, arguments = as_string(function.get("name")), function.get("arguments")
        if not (draft := self._continued(chunk.get("index"), chunk.get("id"), name, bool(arguments))):
            self._drafts.append(draft := _Draft(chunk.get("index")))
        elif chunk.get("id") and draft.fields.get("id") not in (None, "", chunk["id"]):
            draft.changes_id = True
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
            draft.fields | ({} if "custom" in draft.fields else {"function": {"name": draft.name, "arguments": each}})
            for draft in self._drafts
            for each in draft.arguments()
        ]

    def _continued(self, index: object, call_id: object, name: str, has_arguments: bool) -> _Draft | None:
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
            return None if index is None or (call_id and not (name == draft.name and has_arguments)) else draft
        is_padding = draft.changes_id and not has_arguments
        return draft if name == draft.name and (is_padding or not draft.is_whole()) else None


def _object_in(text: str) -> Json | None:
    return parse_call("", "", unwrapped(text)).input if text.rstrip().endswith(("}", '}"', "```")) else None
