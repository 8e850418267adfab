"""A refund desk with a planted fault, to bisect and to fix. No model is behind it: a seeded script plays one."""

import random
import re
from dataclasses import replace
from typing import Literal

from harness import Agent, ToolError, tool
from harness.core.jsonio import Json
from harness.evals import Trial
from harness.testing import ScriptedModel, call
from harness.testing.script import Move

PROMPT = "Please refund order 40."


@tool(read_only=True)
def get_order(order: int) -> str:
    """How an order was paid for."""
    return "A gift" if order % 4 == 0 else "Paid by card"


@tool(read_only=True)
def get_account(order: int, of: Literal["buyer", "recipient"]) -> str:
    """The account of one party to an order."""
    return "Has a card" if of == "buyer" else "Has no card"


def refund(order: int) -> str:
    """Pay an order back to a card."""
    return "Done"


def send_voucher(order: int) -> str:
    """Send a voucher in place of a refund."""
    raise ToolError(f"Error: order {order} has no address")


def scripted_model(seed: int = 0) -> ScriptedModel:
    """For a gift it looks up the wrong party one time in three, unless its prompt says who is refunded."""
    chance = random.Random(seed)

    def move(request: Json) -> Move:
        messages = [str(message["content"]) for message in request["messages"]]
        order, step = int(re.sub(r"\D", "", messages[0])[:9] or 1), len(messages) // 2 + 1
        if step == 1:
            return call("get_order", order=order)
        if step == 2:
            errs = "gift" in messages[-1] and "buyer" not in str(request["system"]) and chance.random() < 1 / 3
            return call("get_account", order=order, of="recipient" if errs else "buyer")
        if step == 3:
            return call("send_voucher" if "no card" in messages[-1] else "refund", order=order)
        return "That is settled."

    return ScriptedModel(move)


tools = [get_order, get_account, tool(refund), tool(send_voucher)]
agent = Agent(scripted_model(), name="desk", system="Look an order up, then refund it.", tools=tools)
fixed = replace(agent, system=f"{agent.system} A gift is refunded to its buyer.")


def resolved(trial: Trial) -> bool:
    return any(each.name == "refund" for each in trial.tool_calls)
