"""What a replay compares: all that the user supplied, and the messages that the loop builds from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from harness.agent.schemas import tidy
from harness.cassette.mask.masker import MASKED, Mask, Masker
from harness.cassette.mask.match import TextMatch
from harness.cassette.mask.places import fits
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.core.history import History
from harness.core.jsonio import Json, canonical
from harness.core.values import AgentSpec
from harness.events import AgentConfigured, RunStarted
from harness.providers.models import DRY_RUN
from harness.runtime.recorded.difference import ABSENT, Difference, differences, explain

_OF_A_TOOL = ("description", "strict", "approval", "agent")
_MAX_EXPLAINED = 20
_LACKS_A_MASK = (
    "A mask hid part of the recorded text, and today's text cannot be compared without it. "
    "Give it with Agent(mask=[...]), @pytest.mark.cassette(mask=[...]), --mask or HARNESS_MASK."
)


class Checks:
    """Compares today's raw values with the recorded ones, through today's masks."""

    def __init__(self, masker: Masker, recording: Recording | None = None, volatile: Sequence[Mask] = ()) -> None:
        self._masker, self._recording, self._volatile = masker, recording, volatile
        self._opening: Json = {}

    def matches(self, recorded: Any, actual: Any) -> bool:
        return next(self._differences("", recorded, actual), None) is None

    def same(self, step: str, field: str, recorded: Any, actual: Any) -> None:
        """Raises a Divergence for the first innermost field that differs."""
        if recorded is not actual and canonical(recorded) != canonical(actual):
            for each in self._differences(field, recorded, actual):
                raise Divergence(step, *each, _explained(each.before, each.after))

    def opening(self, recorded: RunStarted, actual: RunStarted) -> None:
        """What differs in the prompt and the history is raised by `agent`, along with the rest of the set-up."""
        in_prompt = self._differences("prompt", recorded.prompt, actual.prompt)
        # An attachment's type follows from its bytes, which are compared. Earlier releases took it from its name.
        self._opening = {"prompt": [each for each in in_prompt if not each.field.endswith(".source.media_type")]}
        if recorded.history != actual.history:
            first = next(self._differences("history", recorded.history.messages(), actual.history.messages()), None)
            self._opening["history"] = [first] if first else []
        if not (self._recording and self._recording.specs):
            _raise_for("1", self._opening)

    def agent(self, recorded: AgentConfigured, actual: AgentConfigured) -> None:
        changed, self._opening = self._opening, {}
        if recorded.setup.encoded != actual.setup.encoded:
            before, now = _comparable(recorded, self._masker), _comparable(actual, self._masker)
            if before["model"] == DRY_RUN:  # it stood in for whatever model the agent has
                now |= {"model": before["model"], "api": before["api"]}
            for field in (field for field in before if field in now):
                changed[field] = [*self._differences(field, before[field], now[field])]
            if changed["tools"]:  # told as one list, since a tool that was added moves all the later ones
                changed["tools"] = [Difference("tools", before["tools"], now["tools"])]
        _raise_for(address.child(actual.at, 1), changed)

    def replies_still_fit(self, step: str, recorded: AgentSpec, actual: AgentSpec) -> None:
        """The changes that cannot be accepted, since the recorded replies would be read in another way."""
        self.same(step, "api", [recorded.api, recorded.protocol], [actual.api, actual.protocol])
        self.same(step, "output_type", recorded.output_schema is not None, actual.output_schema is not None)

    def messages(self, step: str, recorded: History, actual: History) -> None:
        """Only those after the last that both share, so that a long run takes linear time."""
        if recorded.length != actual.length:
            self.same(step, "messages", recorded.messages(), actual.messages())
        pairs = []
        while recorded is not actual and recorded.parent is not None and actual.parent is not None:
            pairs.append((recorded, actual))
            recorded, actual = recorded.parent, actual.parent
        for was, now in reversed(pairs):
            if was.message != now.message:
                self.same(step, f"messages[{was.length - 1}]", was.message, now.message)

    @cached_property
    def _match(self) -> TextMatch:
        return TextMatch(self._masker, self._recording.hidden if self._recording else (), self._volatile)

    def _differences(self, field: str, recorded: Any, actual: Any) -> Iterator[Difference]:
        """Both sides are given masked."""
        for path, before, after in differences(field, recorded, actual, self._masker.text):
            if "extra_headers" in path.split(".") and after is not ABSENT:  # which are hidden by where they stand
                after = self._masker.header(path.rpartition(".")[2], after)
            texts = [str(each) for each in (before, after) if each is not ABSENT and type(each) in (str, int, float)]
            differs_in_type_only = type(before) is not type(after) and len(set(texts)) == 1
            if len(texts) < 2 or differs_in_type_only or not self._match.matches(*texts):
                shown = (
                    each if each is ABSENT else self._masker.value(each, free_form=True) for each in (before, after)
                )
                yield Difference(path, *shown)


def _explained(before: Any, after: Any) -> str:
    lacks_a_mask = isinstance(before, str) and MASKED in before and after is not ABSENT and fits(before, str(after))
    return explain(before, after) + (f"\n{_LACKS_A_MASK}" if lacks_a_mask else "")


def _raise_for(step: str, changed: dict[str, list[Difference]]) -> None:
    found = [each for of_a_field in changed.values() for each in of_a_field]
    if not found:
        return
    first, *others = found
    explained = [_explained(first.before, first.after)]
    explained += [f"Also changed: {field}\n{explain(*values)}" for field, *values in others[:_MAX_EXPLAINED]]
    if rest := others[_MAX_EXPLAINED:]:
        explained.append(f"Also changed: {', '.join(each.field for each in rest)}")
    divergence = Divergence(step, *first, "\n".join(explained))
    divergence.fields = [field for field in changed if changed[field]]
    raise divergence


def _comparable(configured: AgentConfigured, masker: Masker) -> Json:
    spec = configured.spec
    fields: Json = {name: getattr(spec, name) for name in ("model", "api", "protocol", "system")}
    fields["tools"] = [tool.name for tool in spec.tools]
    for tool in spec.tools:
        fields |= {f"tools.{tool.name}.{key}": getattr(tool, key) for key in _OF_A_TOOL}
        fields[f"tools.{tool.name}.schema"] = _plain(tool.schema, masker)
    fields |= {name: getattr(spec, name) for name in ("server_tools", "params", "cache")}
    return fields | {"output_type": spec.output_schema and _plain(spec.output_schema, masker), "check": spec.checked}


def _plain(schema: Json, masker: Masker) -> Any:
    """Without the differences in spelling that releases of pydantic have brought."""

    def respell(node: Any) -> Any:
        if isinstance(node, list):
            return [respell(item) for item in node]
        if not isinstance(node, dict):
            return node
        plain = {key: respell(value) for key, value in node.items()}
        if isinstance(plain.get("allOf"), list) and len(plain["allOf"]) == 1:
            plain = plain.pop("allOf")[0] | plain
        if "const" in plain:
            plain["enum"] = [plain.pop("const")]
        if plain.get("additionalProperties") is True and "properties" not in plain:
            del plain["additionalProperties"]
        unordered = (key for key in ("required", "anyOf") if isinstance(plain.get(key), list))
        return plain | {key: sorted(plain[key], key=lambda item: canonical(masker.value(item))) for key in unordered}

    return respell(tidy(schema))
