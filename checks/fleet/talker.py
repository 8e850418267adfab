"""A scored conversation of three turns. It prints its id once they are shipped, and exits when its input ends."""

import sys
import time

import harness
from harness.core.home import Home
from harness.shipping import outbox

agent, run = harness.Agent("claude-haiku-4-5"), None
for _ in range(3):
    run = agent.run("And tomorrow?", after=run)
    harness.score(run, "resolved", True)
    while outbox.unsent(Home.find()):
        time.sleep(0.01)
print(run.conversation_id, flush=True)
sys.stdin.read()
