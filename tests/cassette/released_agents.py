"""The agents that made the cassettes in frozen/0762a95. Only public names are used, so that any release can run them.

A replay compares their prompts, docstrings and results with the recorded ones, so do not edit those.
Every key and password here is made up.
"""

import base64
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from pydantic import BaseModel

from harness import Agent, Context, Limits, Price, Tool, ToolError, attach, tool
from harness.testing import ScriptedModel

KEY = "sk-proj-FAKE0000000000000000FAKE"
PASSWORD = 'fake"pass/word@0000000'
ENVIRONMENT = {
    "SHOP_TOKEN": "fake-shop-token-00000000",
    "DB_PASSWORD": PASSWORD,
    "CACHE_KEY_PREFIX": "shop-production-cache",
    "TOKEN_ISSUER": "https://login.example.com",
}
NO_SECRET = "https://example.com/sk-hynix-2026-earnings-call-notes"
PEM = "-----BEGIN PRIVATE KEY-----\n" + "FAKEFAKEFAKEFAKE\n" * 8 + "-----END PRIVATE KEY-----"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
DATE, EMAIL = r"\d{4}-\d\d-\d\d", r"\w+@example\.com"
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
CODE_EXECUTION = {"type": "code_execution_20250825", "name": "code_execution"}

FILES = {
    "dates": "Ordered on 2026-12-01, sent on 2026-12-03.",
    "card": "Paid with 4111 1111 1111 1111.",
    "key": f"The key is {KEY}.",
    "token": f"The token is {ENVIRONMENT['SHOP_TOKEN']}.",
    "link": f"See {NO_SECRET} for more.",
    "cache": f"Prefix {ENVIRONMENT['CACHE_KEY_PREFIX']}, issuer {ENVIRONMENT['TOKEN_ISSUER']} today.",
    "env": {"env": f"A=1\n{KEY}"},
    "login": {"password": PASSWORD},
    "address": f"postgres://shop:{quote(PASSWORD, safe='')}@db/shop",
    "pem": "A line of the log.\n" * 30 + PEM,
    "stock": {"hats": 2, "coats": 1},
}


class Triage(BaseModel):
    urgent: bool


class Contact(BaseModel):
    email: str


class Table:
    """Like a data frame, it has no JSON form and leaves its middle out."""

    def __repr__(self):
        return "Table([0, 1, 2, ..., 1498, 1499])"


def search(query: str) -> str:
    """Search the shop."""
    return f"Found {query}."


def read_file(name: str) -> object:
    """Read a file."""
    return FILES[name]


def read_page(number: int) -> str:
    """Read a page."""
    return f"Page {number}."


def book(city: str) -> str:
    """Book a room."""
    raise ToolError(f"{city} is full until 2027-01-04.")


def cancel(order: int) -> str:
    """Cancel an order."""
    raise ToolError("")


def label(tags: list[str]) -> str:
    """Label the order."""
    return ", ".join(tags)


def measure() -> dict:
    """Take the readings."""
    return {"readings": Table()}


def take_photo() -> dict:
    """Take a photo."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "photo.jpg")
        path.write_bytes(PNG)
        return attach(path)


@tool(approval=True)
def refund(amount: int) -> str:
    """Refund some dollars."""
    return f"Refunded ${amount}."


@tool(approval=True)
def send_mail(to: str) -> str:
    """Send the receipt."""
    return f"Sent to {to}."


@tool(approval=True)
def close_account(context: Context[str]) -> str:
    """Close the customer's account."""
    return f"Closed the account of {context.deps}."


@tool(strict=True)
def list_orders(customer: str, limit: int = 5) -> str:
    """List a customer's orders."""
    return f"{limit} orders of {customer}."


find_order = Tool(
    lambda **given: f"Found {given}.",
    name="find_order",
    description="Find an order.",
    schema={
        "type": "object",
        "properties": {"number": {"type": "integer"}, "customer": {"type": "string"}},
        "anyOf": [{"required": ["number"]}, {"required": ["customer"]}],
    },
)


def hide_cards(text):
    return re.sub(r"(?:\d{4} ){3}(\d{4})", r"card ending \1", text)


def agents(script=()):
    """For each cassette, the agent that made it. Where its runs had different agents, a list of them."""

    def agent(*tools, api="anthropic", model=None, **settings):
        return Agent(model or ScriptedModel(script, api=api), tools=tools, **settings)

    claude, openai = agent(search), agent(search, api="openai")
    cashier, reader = agent(refund), agent(read_file)
    mailer = agent(send_mail, mask=[EMAIL])
    lead = agent(agent(refund, name="cashier").as_tool(), name="lead")
    text = agent(search, protocol="text", api="openai")
    compatible = agent(search, model="openai:local-model")
    forgetful = agent(read_page, context_window=1000)
    priced = {"price": Price(1000, 1000)}
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}
    marked = [{"type": "text", "text": f"Rule {n}.", "cache_control": {"type": "ephemeral"}} for n in range(4)]
    return {
        "approval-waiting": cashier,
        "approval-approved": cashier,
        "approval-denied": cashier,
        "approval-at-once": cashier,
        "approval-two-waiting": cashier,
        "approval-two-approved": cashier,
        "approval-one-of-two": cashier,
        "approval-given-twice": cashier,
        "approval-sub-agent-waiting": lead,
        "approval-sub-agent-approved": lead,
        "approval-passed-over": cashier,
        "approval-passed-over-then-approved": cashier,
        "approval-without-deps": agent(close_account),
        "approval-masked-waiting": mailer,
        "approval-masked-approved": mailer,
        "approval-masked-at-once": mailer,
        "mask-system": agent(system="Today is 2026-12-26. Be brief.", mask=[DATE]),
        "mask-prompt": agent(mask=[EMAIL]),
        "mask-tool-output": agent(read_file, mask=[DATE]),
        "mask-tool-error": agent(book, mask=[DATE]),
        "mask-typed-answer": agent(output_type=Contact, mask=[EMAIL]),
        "mask-function": agent(read_file, system="Our card is 4000 0000 0000 0002.", mask=[hide_cards]),
        "mask-key-pattern": agent(read_file, system=f"Use the key {KEY} for the shop."),
        "mask-environment": agent(read_file, system=f"Use the token {ENVIRONMENT['SHOP_TOKEN']} for the shop."),
        "mask-conversation": agent(mask=[EMAIL]),
        "mask-needless-url": agent(read_file, search, system=f"Start at {NO_SECRET} today."),
        "mask-needless-variables": agent(read_file, system=f"The cache is {ENVIRONMENT['CACHE_KEY_PREFIX']}."),
        "mask-missed-after-newline": reader,
        "mask-missed-in-arguments": openai,
        "mask-missed-password": reader,
        "mask-missed-cut-pem": agent(tool(read_file, max_chars=400)),
        "conversation": claude,
        "conversation-branched": claude,
        "conversation-from-history": claude,
        "conversation-to-openai": [claude, openai, claude],
        "conversation-foreign-call-id": [openai, claude],
        "conversation-container": agent(CODE_EXECUTION),
        "fork-foreign-call-id": claude,
        "fork-to-deepseek": agent(search, model="deepseek:deepseek-reasoner"),
        "text-protocol": text,
        "text-protocol-anthropic": agent(search, protocol="text"),
        "text-protocol-thinking": text,
        "text-protocol-corrected": text,
        "text-protocol-format-errors": text,
        "summary-empty": forgetful,
        "summary-cut-off": forgetful,
        "summary-without-params": agent(
            read_page, context_window=1000, params={"inference_geo": "us", "extra_body": {"team": "shop"}}
        ),
        "stream-closed": agent(**priced),
        "stream-closed-openai": agent(api="openai", **priced),
        "stream-ended-early": agent(**priced),
        "stream-three-chunk-call": compatible,
        "stream-channel-field": compatible,
        "usage-thinking-in-total": compatible,
        "usage-stated-cost": compatible,
        "error-overflow-wording": compatible,
        "error-cause-in-metadata": compatible,
        "error-spend-limit": agent(model="claude-sonnet-5", retries=1),
        "limit-raised-on-resume": agent(search, limits=Limits(steps=1)),
        "limit-not-lowered-on-resume": agent(refund, limits=Limits(steps=50)),
        "limit-daily-cap": agent(search, limits=Limits(daily_usd=1), **priced),
        "limit-max-tokens-openai": openai,
        "killed-in-tool": claude,
        "killed-in-model-call": agent(search, **priced),
        "killed-then-resumed": claude,
        "clock-steps-back": claude,
        "tool-list-as-string": agent(label),
        "tool-any-of-schema": agent(find_order),
        "tool-strict-default": agent(list_orders, api="openai"),
        "tool-returns-repr": agent(measure),
        "tool-returns-dict": reader,
        "tool-misnamed-attachment": agent(take_photo),
        "tool-empty-error": agent(cancel),
        "prompt-misnamed-attachment": agent(),
        "answer-draft-in-thinking": agent(api="openai", output_type=Triage),
        "answer-after-thinking": agent(api="openai"),
        "nudge-pending-server-tool": agent(search, WEB_SEARCH),
        "params-sent-to-another-provider": agent(model="openai:m", params={"top_k": 1}),
        "params-temperature": agent(model="claude-sonnet-5", params={"temperature": 0.2}),
        "params-thinking-budget": agent(params=thinking),
        "params-five-cache-markers": agent(search, system=marked),
    }
