"""What recorded runs would have cost after a change, with the model's behaviour held fixed."""

from __future__ import annotations

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from harness.analysis.cost.cache import LIFETIMES, Cause
from harness.analysis.diagnosis.commands import agent_reference
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.home import Home
from harness.core.values import Charge, Price
from harness.providers.prices import Prices, cost_of
from harness.providers.table import BY_PREFIX
from harness.reports.cost.queries import ChosenRuns

ASSUMPTION = "The model's behaviour is held fixed: the same steps, the same replies and the same token counts."

_ADVISED_CAP = 2000  # tokens
_POLICIES = {"off": "caching off", "5m": "caching for five minutes", "1h": "caching for one hour"}
_SMALLER_MODELS = (
    (r"claude.*(opus|fable|mythos)", "anthropic:claude-sonnet-5"),
    (r"claude.*sonnet", "anthropic:claude-haiku-4-5"),
    (r"^gpt-(?!.*(mini|nano))", "openai:gpt-5-mini"),
    (r"^gemini-.*pro", "gemini:gemini-2.5-flash"),
    (r"^deepseek.*pro", "deepseek:deepseek-v4-flash"),
)


@dataclass(frozen=True, slots=True)
class WhatIf:
    change: str
    recorded_usd: float
    cost_usd: float
    saving_usd: float  # negative if it would cost more
    unpriced_calls: int  # left out of those three
    unpriced_would_cost_usd: float | None = None  # at another model's prices
    assumption: str = ASSUMPTION


@dataclass(frozen=True, slots=True)
class Saving:
    kind: Literal["cache", "prefix", "tool_output", "unused_tools", "model"]
    change: str
    saving_usd: float
    commands: Sequence[str] = ()  # the evals that would test it


@dataclass(frozen=True, slots=True)
class Advice:
    recorded_usd: float
    unpriced_calls: int
    savings: list[Saving]  # the largest first; they overlap, so they do not add up
    assumption: str = ASSUMPTION


@dataclass(frozen=True, slots=True)
class MissGroup:
    cause: Cause
    agent: str
    field: str | None
    misses: int
    runs: int
    tokens: int
    cost_usd: float | None
    unpriced_calls: int
    example_run_id: str


def miss_groups(runs: ChosenRuns) -> list[MissGroup]:
    return [MissGroup(*row) for row in runs.query("misses")]


def with_caching(runs: ChosenRuns, policy: str) -> WhatIf:
    if policy not in LIFETIMES:
        raise SetupError(f"Caching is {', '.join(LIFETIMES)}; not {policy!r}.")
    saving = sum(dollars for _, name, dollars in runs.query("policy_savings") if name == policy)
    return _what_if(runs, _POLICIES[policy], saving)


def with_tool_output_capped(runs: ChosenRuns, tokens: int) -> WhatIf:
    if not (isinstance(tokens, int) and 0 <= tokens <= 10**9):
        raise SetupError(f"A cap on tool output is a whole number of tokens from 0 to a billion, not {tokens!r}.")
    saving = sum(dollars for _, dollars in runs.query("cap_savings", cap=tokens))
    return _what_if(runs, f"tool output capped at {tokens:,} tokens", saving)


def with_model(runs: ChosenRuns, prices: Prices, model: str) -> WhatIf:
    _price(prices, model, 0)  # an unknown model is an error even where there are no runs
    saving, unpriced = 0.0, []
    for _, _, size, is_priced, recorded, *tokens in runs.query("usage"):
        cost = _cost_at(_price(prices, model, size), tokens)
        if is_priced:
            saving += recorded - cost
        else:
            unpriced.append(cost)
    return _what_if(runs, f"the prices of {model}", saving, sum(unpriced) if unpriced else None)


def advise(runs: ChosenRuns, home: Home) -> Advice:
    [(recorded, unpriced_calls)] = runs.query("chosen_total")
    found = [*_cache_savings(runs), *_tool_savings(runs), *_model_savings(runs, home)]
    worthwhile = [saving for saving in found if saving.saving_usd > recorded / 1000]
    return Advice(recorded, unpriced_calls, sorted(worthwhile, key=lambda saving: (-saving.saving_usd, saving.change)))


def _cache_savings(runs: ChosenRuns) -> Iterator[Saving]:
    best = {
        agent: (policy, dollars) for agent, policy, dollars in sorted(runs.query("policy_savings"), key=itemgetter(2))
    }
    for agent, (policy, dollars) in best.items():
        yield Saving("cache", f"Run {agent} with {_POLICIES[policy]}", dollars)
    for group in miss_groups(runs):
        if group.cause == "changed" and group.field != "compaction" and group.cost_usd:
            what = {"messages": "earlier messages", "system": "the system prompt"}.get(group.field or "", group.field)
            yield Saving("prefix", f"Keep {what} the same between the calls of {group.agent}", group.cost_usd)


def _tool_savings(runs: ChosenRuns) -> Iterator[Saving]:
    for tool, dollars in runs.query("cap_savings", cap=_ADVISED_CAP):
        yield Saving("tool_output", f"Cap the output of {tool} at {_ADVISED_CAP:,} tokens", dollars)
    for agent, tools, dollars in runs.query("unused_tools"):
        yield Saving("unused_tools", f"Remove what {agent} never called: {shorten(', '.join(tools), 80)}", dollars)


def _model_savings(runs: ChosenRuns, home: Home) -> Iterator[Saving]:
    prices = Prices.load(home)
    savings: dict[tuple[str, str, str], float] = defaultdict(float)
    for agent, model, size, is_priced, recorded, *tokens in runs.query("usage"):
        smaller = next((name for pattern, name in _SMALLER_MODELS if re.search(pattern, model)), None)
        if smaller and is_priced:
            savings[agent, model, smaller] += recorded - _cost_at(_price(prices, smaller, size), tokens)
    known = {agent: found for agent, *found in runs.query("definitions")}
    for (agent, model, smaller), dollars in savings.items():
        defined_at, suite = known.get(agent, (None, None))
        run = ["harness", "eval", suite or "SUITE", "--agent", agent_reference(defined_at, home) or "AGENT"]
        commands = [*run, "--variant", "current"], [*run, "--model", smaller, "--baseline", "current"]
        change = f"Try {agent} on {smaller.partition(':')[2]} in place of {model}, and test its answers"
        yield Saving("model", change, dollars, list(map(shlex.join, commands)))


def _what_if(runs: ChosenRuns, change: str, saving: float, unpriced_would_cost: float | None = None) -> WhatIf:
    [(recorded, unpriced_calls)] = runs.query("chosen_total")
    saving = round(saving, 12) or 0.0
    return WhatIf(change, recorded, round(recorded - saving, 12), saving, unpriced_calls, unpriced_would_cost)


def _price(prices: Prices, model: str, input_tokens: int) -> Price:
    prefix, _, name = model.partition(":")
    named = BY_PREFIX[prefix].id if prefix in BY_PREFIX else prefix, name
    for where, what in (named, *((provider.id, model) for provider in BY_PREFIX.values())):
        if price := prices.find(where, what, when=time.time(), charge=Charge(input_tokens)):
            return price
    raise SetupError(f"No price is known for {model!r}. Write it as PROVIDER:MODEL, or add it to prices.toml.")


def _cost_at(price: Price, tokens: list[int]) -> float:
    fresh, read, written, output, for_an_hour = tokens
    return cost_of([Charge(fresh, read, written, output, for_an_hour, price=price)]) or 0.0
