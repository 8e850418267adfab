"""An agent with another model, other limits or another prompt, for one run or one fork."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from harness.agent.config import AgentConfig
from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.core.values import Api, Limits, overridden
from harness.events import RunStarted
from harness.formats import FORMATS
from harness.formats.translate import portable_params
from harness.providers.models import DRY_RUN, Model
from harness.providers.table import ANTHROPIC, BY_PREFIX, Provider

A = TypeVar("A", bound=AgentConfig)

_USER_INFO = re.compile(r"(?<=://)[^/]*@")  # a password in a URL
_OF_THE_MODEL = {"price": None, "context_window": None}  # what was given for one model does not hold for another
_OF_THE_PROVIDER = {"base_url": None, "client": None, "api_key": None}
LEFT_OUT = "left_out"  # in an agent's `rerouted`: the names of the settings that did not go along to its new model


def for_one_run(agent: A, model: str | Model | None, limits: Limits | None) -> A:
    """Another model of the same provider is asked at the same address. Sub-agents keep their own."""
    changes: dict[str, Any] = {} if limits is None else {"limits": overridden(agent.limits, limits)}
    if model is not None and model != agent.model:
        changes |= _OF_THE_MODEL | {"model": model}
        if _provider(model, agent) is not _provider(agent.model, agent):
            changes |= _OF_THE_PROVIDER
    return _moved(agent, agent.varied(**changes)) if changes else agent


def without_foreign_settings(agent: A, model_before: str, api_before: Api) -> A:
    """Server tools and most parameters belong to the format that they were written for."""
    source, target = FORMATS[api_before], FORMATS[agent.endpoint.api]
    if source is target or DRY_RUN in (model_before, agent.model):
        return agent
    portable = portable_params(source, target)
    offered = source.settings({"tools": agent.server_tools}).tools
    if not (names := [*(name for name in agent.params if name not in portable), *(tool.name for tool in offered)]):
        return agent
    fitted = agent.varied(
        {LEFT_OUT: ", ".join(names)},
        params={name: value for name, value in agent.params.items() if name in portable},
        tools=[tool for tool in agent.tools if not isinstance(tool, dict)],
    )
    vars(fitted)["_with_foreign_settings"] = agent
    return fitted


def with_foreign_settings(agent: A) -> A:
    """Undoes `without_foreign_settings`, to replay a run that sent them along."""
    if "model" not in agent.rerouted:
        return agent
    whole: A = vars(agent).get("_with_foreign_settings", agent)
    return whole.varied(tools=_tools_with(whole, with_foreign_settings))


def as_in_run(agent: A, started: RunStarted) -> A:
    """With the model and the limits that a recorded run was given for itself."""
    return with_limits(for_one_run(agent, _other_model(agent, started), None), started.limits)


def to_go_on_live(agent: A, started: RunStarted, model_object: Model | None = None) -> A:
    """With the run's own model and limits. `model_object` is the one that it was given, if the caller has it."""
    if started.had_model_object and "model" not in agent.rerouted:
        agent = for_one_run(agent, model_object, None)
        if _other_model(agent, started):
            raise SetupError(
                f"Run {started.run_id} was given its model as an object, which no cassette can hold. "
                "Pass the Run itself, or use an agent that has that model."
            )
    return as_in_run(agent, started)


def with_limits(agent: A, fields: Json | None) -> A:
    known = {name: value for name, value in (fields or {}).items() if name in Limits.__struct_fields__}
    return for_one_run(agent, None, Limits(**known)) if known else agent


def _other_model(agent: AgentConfig, started: RunStarted) -> str | None:
    is_the_same = not isinstance(agent.model, str) and started.model == name_of(agent.model)
    return None if is_the_same or "model" in agent.rerouted else started.model


def name_of(model: str | Model) -> str:
    return model if isinstance(model, str) else f"{model.api}:{model.name}"


def with_changes(agent: A, changes: dict[str, Any]) -> A:
    """Another model or base URL reaches sub-agents too, so that nothing goes to the old one by surprise."""
    changes = given(changes)
    routing: dict[str, Any] = {name: changes[name] for name in ("model", "base_url") if name in changes}
    if routing.get("base_url", agent.base_url) != agent.base_url:
        routing["api_key"] = None  # it was for the other server
    if not routing:
        return agent.varied(**changes) if changes else agent
    if "model" in routing:
        routing = _OF_THE_PROVIDER | (_OF_THE_MODEL if routing["model"] != agent.model else {}) | routing
    asked = {name: changes[name] for name in routing if name in changes}
    tools = _tools_with(agent, lambda sub_agent: with_changes(sub_agent, asked))
    named = {name: _USER_INFO.sub("", value) for name, value in asked.items() if isinstance(value, str)}
    return _moved(agent, agent.varied(named, **routing | changes, tools=tools))


def _moved(before: AgentConfig, now: A) -> A:
    return without_foreign_settings(now, before.endpoint.name, before.endpoint.api)


def _tools_with(agent: AgentConfig, change: Callable[[AgentConfig], AgentConfig]) -> list[Any]:
    """An agent's tools, with a change made to each sub-agent."""
    changed = {id(tool): replace(tool, agent=change(tool.agent)) for tool in agent.own_tools if tool.agent}
    return [changed.get(id(tool), tool) for tool in agent.tools]


def given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}


def _provider(model: str | Model, agent: AgentConfig) -> Provider | None:
    """The provider that a name begins with. A bare name is for the agent's own client, or else for Anthropic."""
    if not isinstance(model, str):
        return None
    return BY_PREFIX.get(model.partition(":")[0], BY_PREFIX[agent.endpoint.api] if agent.client else ANTHROPIC)
