"""The parameters of a Gemini request. The model, and whether to stream, are in its URL."""

from __future__ import annotations

import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harness.core.jsonio import Json
from harness.core.values import AgentSpec
from harness.formats import schemas
from harness.formats.base import as_object, as_string, as_text, without
from harness.formats.gemini.contents import camel, objects
from harness.formats.request import OfferedTool, Settings, numbers, only

CALL_PATH = re.compile(r"/(models|tunedModels|endpoints)/([^/]+?)(?::|%3A)(streamG|g)enerateContent/?\Z")
AS_ARRAY = "$as_array"  # our key in params and in an envelope: the chunks come as one JSON array, not as events
RESERVED = ("model", "contents", "systemInstruction", "system_instruction", "tools")
ANSWER_PARAMS = (
    "max_tokens", "max_output_tokens", "stop_sequences", "toolConfig", "tool_config", "generationConfig",
    "generation_config", "cachedContent",
)  # fmt: skip

# Parameters that other APIs have at the top of a request, and their names within generationConfig.
_GENERATION = {
    "max_tokens": "maxOutputTokens",
    "max_completion_tokens": "maxOutputTokens",
    "max_output_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "stop_sequences": "stopSequences",
}


def params_of(spec: AgentSpec) -> Json:
    params: Json = {"model": spec.model, "stream": True}
    if spec.system:
        params["systemInstruction"] = {"parts": [{"text": as_text(spec.system)}]}
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": schemas.portable(tool.schema)}
        for tool in spec.tools
    ]
    if functions or spec.server_tools:
        params["tools"] = ([{"functionDeclarations": functions}] if functions else []) + spec.server_tools
    if any(tool.strict for tool in spec.tools):  # Gemini enforces every tool's schema or none
        params["toolConfig"] = {"functionCallingConfig": {"mode": "VALIDATED"}}
    generation = camel(spec.params.get("generationConfig") or spec.params.get("generation_config"))
    generation |= {
        theirs: spec.params[ours] for ours, theirs in _GENERATION.items() if spec.params.get(ours) is not None
    }
    own = without(spec.params, *_GENERATION, "generation_config")
    return params | own | ({"generationConfig": generation} if generation else {})


def path_of(params: Json) -> str:
    model = as_string(params.get("model"))
    method = "streamGenerateContent" if params.get("stream") or params.get(AS_ARRAY) else "generateContent"
    return f"/{quote(model if '/' in model else f'models/{model}', safe='/@')}:{method}" + "?alt=sse" * bool(
        params.get("stream")
    )


def params_in(url: str) -> Json:
    parts = urlsplit(url)
    if not (found := CALL_PATH.search(parts.path)):
        return {}
    params: Json = {"model": unquote(found[2] if found[1] == "models" else f"{found[1]}/{found[2]}")}
    if found[3] == "streamG":
        query = parse_qs(parts.query)
        params["stream" if "sse" in query.get("alt", query.get("$alt", ())) else AS_ARRAY] = True
    return params


def settings_of(params: Json) -> Settings:
    given = camel(without(params, AS_ARRAY))
    system, generation = given.get("systemInstruction"), camel(given.get("generationConfig"))
    texts = (
        [system] if isinstance(system, str) else [part.get("text") for part in objects(as_object(system).get("parts"))]
    )
    return Settings(
        model=as_string(params.get("model")),
        stream=bool(params.get("stream")),
        system=[{"type": "text", "text": text} for text in map(as_string, texts) if text],
        tools=[offered for tool in objects(given.get("tools")) for offered in _offered(tool)],
        other=without(params, *RESERVED, AS_ARRAY),
        sampling=numbers(generation, **only(_GENERATION, "max_tokens", "temperature", "top_p", "top_k", "seed")),
        in_cache_key=only(given, "toolConfig", "cachedContent"),
    )


def _offered(tool: Json) -> list[OfferedTool]:
    functions = [
        OfferedTool(
            as_string(function.get("name")),
            function,
            as_object(function.get("parametersJsonSchema") or function.get("parameters")),
            as_string(function.get("description")),
        )
        for function in objects(tool.get("functionDeclarations"))
    ]
    return functions + [OfferedTool(name, {name: own}) for name, own in without(tool, "functionDeclarations").items()]
