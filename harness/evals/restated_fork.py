"""Lead a program through a conversation that the proxy did not record, such as a trace or a transcript."""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from harness.cassette.locate import turns_up_to
from harness.cassette.recording import Recording
from harness.core.home import Home
from harness.events import ModelFinished, ModelReplied, ModelRequested
from harness.formats import FORMATS
from harness.formats.base import as_text
from harness.testing.doubles import DOUBLES
from harness.testing.doubles.base import PlannedReply
from harness.traffic.exchanges import RecordedExchange
from harness.traffic.proxy.forking import ProxyFork
from harness.traffic.requests import Request


class RestatedFork(ProxyFork):
    """The replies come in their order, and in whichever API the program speaks."""

    _previous: RecordedExchange | None = None

    def _runs_with(self, run: Recording) -> list[Recording]:
        """No request is compared, so none needs to be exact."""
        return [
            replace(turn, started=structs.replace(turn.started, lacks=[])) for turn in turns_up_to(run, Home.find())
        ]

    def _find(self, request: Request, after: ModelRequested | None) -> RecordedExchange | None:
        replies = (call for call in self.unused if isinstance(call.result, ModelReplied) and "." not in call.event.at)
        if not (call := next(replies, None)):
            return None
        if self._previous:
            is_next = after is not None and after.id == self._previous.event.id
        else:
            said = "\n".join(part.text for part in request.parts_after_last_reply())
            is_next = as_text(call.run.started.prompt).strip() in said
        if not is_next:
            return None
        call.first_answer = call.result = _restated(call, request)
        self._previous = call
        return call


def _restated(recorded: RecordedExchange, request: Request) -> ModelFinished:
    """With all the fields that an SDK insists on, few of which a trace holds."""
    reply_id, parts = recorded.event.id, FORMATS[recorded.event.api].parts(recorded.result.message)
    calls = [structs.replace(p.call, id=p.call.id or f"call_{reply_id}_{n}") for n, p in enumerate(parts) if p.call]
    texts = [part.text for part in parts if part.kind == "text" and part.text]
    stop, usage = "tool_use" if calls else "end_turn", {"input_tokens": 0, "output_tokens": 0}
    planned = PlannedReply(reply_id, request.settings.model, [*texts, *calls], None, stop, usage)
    message, envelope = FORMATS[request.api].split(DOUBLES[request.api]().respond(planned, request.body()))
    return structs.replace(recorded.result, message=message, envelope=envelope)
