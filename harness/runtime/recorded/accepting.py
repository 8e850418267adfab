"""A replay that takes today's prompts and tool descriptions into the recording, and keeps the old replies."""

from __future__ import annotations

from functools import cached_property

from msgspec import structs

from harness import events as ev
from harness.agent.effects import ModelCall, ModelOutcome, ToolJob
from harness.cassette.calls import ModelAttempt
from harness.core import address
from harness.core.errors import Divergence
from harness.core.values import ToolResult
from harness.runtime.recorded.strict import Replayed


class Accepting(Replayed):
    @cached_property
    def _replacements(self) -> dict[int, ev.Event]:
        """By the identity of the recorded event."""
        return {}

    def accepted(self, started: ev.RunStarted, ended: ev.RunEnded) -> list[ev.Event]:
        """The whole recording with the changes in place, so that its waits and resumes stay where they were."""
        changed = self._replacements | {id(self.recording.started): started, id(self.recording.ended): ended}
        return [changed.get(id(event), event) for event in self.recording.events]

    def configure(self, recorded: ev.AgentConfigured, actual: ev.AgentConfigured) -> ev.AgentConfigured:
        step, before, now = address.child(actual.at, 1), recorded.spec, actual.spec
        self._checks.same(step, "api", [before.api, before.protocol], [now.api, now.protocol])
        self._checks.same(step, "output_type", before.output_schema is not None, now.output_schema is not None)
        accepted = self._replacements[id(recorded)] = structs.replace(recorded, setup=actual.setup)
        return accepted

    async def call_tool(self, job: ToolJob) -> ToolResult:
        finish = self.recording.final_result(job.at)
        if job.call.name not in job.offered and finish and finish.result.error != "unknown_tool":
            why = f"The recording calls {job.call.name}, which the agent no longer has."
            raise Divergence(address.parent(job.at), "tools", job.call.name, None, why)
        return await super().call_tool(job)

    def answer(self, model_call: ModelCall, attempts: list[ModelAttempt]) -> ModelOutcome:
        if model_call.purpose != "turn" or attempts[-1].request.copied:
            return super().answer(model_call, attempts)
        accepted = []
        for attempt in attempts:
            request = structs.replace(attempt.request, params=model_call.params, history=model_call.history)
            self._replacements[id(attempt.request)] = request
            self._played.add(id(attempt.request))
            accepted.append(ModelAttempt(request, attempt.result))
        return super().answer(model_call, accepted)
