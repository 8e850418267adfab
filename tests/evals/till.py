"""Another team's agent, on the standard library. It takes the user's turns as arguments, or else on stdin."""

import json
import os
import sys
import urllib.request
from pathlib import Path

from harness_startup.calls import recorded


@recorded
def pay(amount):
    with Path(os.environ.get("LEDGER", "ledger.txt")).open("a") as ledger:
        print(amount, file=ledger)
    return "Paid."


def ask(system, messages, **more):
    body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 99, "system": system, "messages": messages} | more)
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    return json.load(urllib.request.urlopen(url, body.encode()))["content"]


if __name__ == "__main__":
    messages, tools = [], [{"name": "pay", "input_schema": {"type": "object"}}]
    for turn in sys.argv[1:] or sys.stdin.read().splitlines():
        said = turn
        while said:
            messages.append({"role": "user", "content": said})
            blocks = ask(os.environ.get("SYSTEM", "Pay."), messages, tools=tools)
            messages.append({"role": "assistant", "content": blocks})
            calls = [block for block in blocks if block["type"] == "tool_use"]
            said = [{"type": "tool_result", "tool_use_id": c["id"], "content": pay(**c["input"])} for c in calls]
    ask("Give it a title.", [{"role": "user", "content": messages[0]["content"]}])
