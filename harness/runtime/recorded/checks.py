"""What a replay compares: all that the user supplied, and the messages that the loop builds from it."""

from __future__ import annotations

from typing import Any

from harness.agent.schemas import tidy
from harness.cassette.mask import Masker
from harness.core import address
from harness.core.errors import Divergence
from harness.core.history import History
from harness.core.jsonio import Json, canonical
from harness.events import AgentConfigured
from harness.providers.models import TRIAL
from harness.runtime.recorded.difference import compare, explain, matches

_OF_A_TOOL = ("description", "strict", "approval", "agent")


class Checks:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker

    def same(self, step: str, field: str, recorded: Any, actual: Any) -> None:
        """Today's value is masked as the recorded one was, but only if they differ as they stand."""
        if recorded is not actual and canonical(recorded) != canonical(actual):
            compare(step, field, recorded, self._masker.value(actual))

    def agent(self, recorded: AgentConfigured, actual: AgentConfigured) -> None:
        if recorded.setup.encoded == actual.setup.encoded:
            return
        step = address.child(actual.at, 1)
        before, now = _comparable(recorded), _comparable(self._masker.event(actual))
        if before["model"] == TRIAL:  # it stood in for whatever model the agent has
            now |= {"model": before["model"], "api": before["api"]}
        changed = [field for field in before if field in now and not matches(before[field], now[field])]
        try:
            if changed[:1] == ["tools"]:
                raise Divergence(step, "tools", before["tools"], now["tools"], explain(before["tools"], now["tools"]))
            for field in changed:
                compare(step, field, before[field], now[field])
        except Divergence as divergence:
            divergence.fields = changed
            divergence.explanation += f"\nAlso changed: {', '.join(changed[1:])}" if changed[1:] else ""
            raise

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


def _comparable(configured: AgentConfigured) -> Json:
    spec = configured.spec
    fields: Json = {name: getattr(spec, name) for name in ("model", "api", "protocol", "system")}
    fields["tools"] = [tool.name for tool in spec.tools]
    for tool in spec.tools:
        fields |= {f"tools.{tool.name}.{key}": getattr(tool, key) for key in _OF_A_TOOL}
        fields[f"tools.{tool.name}.schema"] = _plain(tool.schema)
    fields |= {name: getattr(spec, name) for name in ("server_tools", "params", "cache")}
    return fields | {"output_type": spec.output_schema and _plain(spec.output_schema), "check": spec.checked}


def _plain(schema: Json) -> Any:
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
        return plain | {key: sorted(plain[key], key=canonical) for key in unordered}

    return respell(tidy(schema))
