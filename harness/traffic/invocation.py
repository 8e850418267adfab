"""How a recorded program was started, and how it ended."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from harness.cassette.recording import Recording
from harness.core.jsonio import well_formed
from harness.events import ValueRecorded

# The program's OpenTelemetry resource gets this attribute, so that its spans are not billed again when they come in.
# The value is the end of its cassette's id, or REPLAY.
PROXY_ATTRIBUTE, REPLAY = "harness.proxy", "replay"


@dataclass(frozen=True)
class Invocation:
    command: list[str] = field(default_factory=list)  # only ever shown, since a cassette never names code to run
    folder: str = "."  # from the home, if it is inside that
    exit_status: int = 0
    stderr: str = ""  # its end, if the program failed

    @classmethod
    def of(cls, runs: Iterable[Recording]) -> Invocation:
        values = {each.name: each.value for run in runs if run.started.foreign for each in run.all(ValueRecorded)}
        return cls(**{name: values[name] for name in cls.__dataclass_fields__ if name in values})

    def events(self) -> list[ValueRecorded]:
        return [ValueRecorded(name, well_formed(value)) for name, value in asdict(self).items() if value != ""]
