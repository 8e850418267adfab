"""Runs one agent in many child processes, killing each with SIGKILL after a different number of events."""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import harness
from harness import Agent, Limits, tool
from harness.testing import Reply, ScriptedModel, call


def build(journal, idempotent):
    def note(what):
        with journal.open("a") as file:
            file.write(what + "\n")

    def follow(name, moves):
        def move(body):
            turn = sum(message["role"] == "assistant" for message in body["messages"])
            note(f"{name} {turn + 1}")
            return moves[turn] if turn < len(moves) else f"{name} saw {body['messages'][-1]['content'][0]['content']}"

        return ScriptedModel(move)

    work = tool(lambda job: note(f"work {job}") or f"did {job}", name="work", idempotent=idempotent)
    pay = tool(lambda job: note(f"work {job}") or "paid", name="pay", idempotent=idempotent, approval=True)
    child = Agent(follow("child", [call("work", job="c")]), name="child", tools=[work])
    first = Reply(call("work", job="a"), call("pay", job="b"), thinking="Hm.")
    return Agent(
        follow("parent", [first, call("child", task="t")]), tools=[work, pay, child.as_tool()], limits=Limits()
    )


def die_after(events, folder, idempotent):
    seen = itertools.count(1)

    def count(event):
        if "delta" not in event.type and next(seen) == events:
            os.kill(os.getpid(), signal.SIGKILL)

    os.environ["HARNESS_HOME"] = str(folder)
    build(folder / "journal", idempotent).run("Go", on_event=count, approve=lambda call: True)
    os._exit(0)


if __name__ == "__main__":
    root, idempotent = Path(sys.argv[1]), json.loads(sys.argv[2])
    build(root / "journal", idempotent)
    import harness.telemetry.observer  # noqa: F401 (once, and not in every child)

    for events in itertools.count(1):
        folder = root / str(events)
        folder.mkdir()
        if not (child := os.fork()):
            die_after(events, folder, idempotent)
        if not os.waitpid(child, 0)[1]:
            break
    print(events - 1)
