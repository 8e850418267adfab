import asyncio
import threading

from pydantic import BaseModel

import harness
from harness import tool
from harness.testing import call
from tests.scenes import scripted, turns


class Receipt(BaseModel):
    note: str


@tool(approval=True)
def refund(reason: str) -> str:
    """Pay money back."""
    return "LONG result"


async def test_users_masks_see_a_runs_text_off_the_loop():
    on_the_loop, off_it = set(), set()

    def mask(text):
        if "LONG" in text:
            (on_the_loop if threading.current_thread() is threading.main_thread() else off_it).add(text)
        return text

    def script(body):
        return '{"note": "LONG answer"}' if turns(body) else call("refund", reason="LONG input")

    agent = scripted(script, tools=[refund], mask=[mask], output_type=Receipt)
    waiting = await agent.arun("LONG prompt")
    done = await agent.aresume(waiting.id, approve={"1.1": True})
    forked = await agent.afork(done.id, 2)

    assert done.output == forked.output == Receipt(note="LONG answer")
    assert on_the_loop == set()
    assert off_it >= {"LONG prompt", "LONG input", "LONG result", "LONG answer"}


async def test_a_stream_can_be_closed_from_inside_its_own_for_loop():
    async def wait() -> str:
        return str(await asyncio.Event().wait())

    stream = scripted(call("wait"), tools=[wait]).stream("Go")
    async for event in stream:
        if event.type == "tool_started":
            await stream.aclose()
    assert harness.load(event.run_id).status == "interrupted"
