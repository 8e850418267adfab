"""What many tests of the loop share."""

from harness import Agent, Limits, replay_run
from harness.testing import ScriptedModel

UNLIMITED = Limits(steps=None, repeats=None, tool_errors=None)


def echo(text: str) -> str:
    """Say it back."""
    return text


def scripted(*moves, api="anthropic", window=None, **settings):
    """An agent whose model makes these moves, or follows this one function."""
    script = moves[0] if len(moves) == 1 and callable(moves[0]) else moves
    return Agent(ScriptedModel(script, api=api, window=window), **{"tools": [echo], **settings})


def requests(agent):
    return agent.model.requests


def turns(body):
    """How many turns the model has had."""
    return sum(message["role"] == "assistant" for message in body["messages"])


def events(run, kind):
    return [event for event in run.events if event.type == kind]


def results(run):
    return [event.result for event in sorted(events(run, "tool_finished"), key=lambda event: event.at)]


def outcome(run):
    return run.status, run.reason


def replays(agent, run):
    """The run, once it is known to replay to the same end both with its agent and from the cassette alone."""
    sent = len(requests(agent)) if isinstance(agent.model, ScriptedModel) else None
    for replayed in (agent.replay(run.id), replay_run(run.id)):
        assert (replayed.id, *outcome(replayed), replayed.steps) == (run.id, *outcome(run), run.steps)
        assert replayed.cost_usd == run.cost_usd
    assert sent is None or len(requests(agent)) == sent
    return run
