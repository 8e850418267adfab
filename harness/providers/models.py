"""What a live run needs of a model, and which model a name stands for."""

from __future__ import annotations

import re
from functools import partial
from importlib import import_module
from typing import Any, Protocol

from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.core.values import Api, Failure, Price
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.base import without
from harness.formats.request import Quirks
from harness.providers import catalogue, table
from harness.providers.client import Client, HttpRequest
from harness.providers.dry_run import DRY_RUN as DRY_RUN
from harness.providers.dry_run import DryRunModel
from harness.providers.gemini_client import shared_gemini_client, wants_vertex
from harness.providers.quirks import Adjustments, adjustments_for
from harness.providers.response import Response
from harness.providers.sdk_client import SdkClient, sdk_of, shared_sdk_client

_NOT_IN_THE_BODY = ("betas", "extra_headers", "extra_body", "timeout")
_FIXED_TEMPERATURE = re.compile(r"(^|/)(o\d|gpt-[5-9]|claude-|gemini-[3-9])")


class RemoteModel:
    price: Price | None = None
    is_real = True

    def __init__(self, model: str, base_url: str | None, client: Any, api_key: str | None = None) -> None:
        prefix, _, self.name = model.partition(":")
        if not (prefix in table.BY_PREFIX and self.name):  # other colons belong to the name, as in llama3:8b
            prefix, self.name = sdk_of(client) or "anthropic", model
        self._named = table.BY_PREFIX[prefix]
        self.api: Api = self._named.prefixes[prefix]
        is_claude = self.api == "anthropic" and not base_url
        self.takes_temperature = not (is_claude or _FIXED_TEMPERATURE.search(self.name))
        if base_url is not None and not re.match(r"https?://[^/\s]+(/\S*)?\Z", base_url):
            raise SetupError(f"A base URL starts with http:// or https://, unlike {base_url!r}.")
        sdk = table.default_provider(self.api).id
        if client is not None and self._named is table.GEMINI:
            raise SetupError("A gemini: model takes no client=. It reads the same variables as Google's SDK.")
        if client is not None and (sdk_of(client) != sdk or base_url or api_key):
            raise SetupError(f"client= must be a client of the {sdk} SDK, and goes without base_url= or api_key=.")
        if api_key is not None and not (
            isinstance(api_key, str) and api_key.isascii() and api_key.strip().isprintable()
        ):
            raise SetupError("api_key= takes a key as text, and this holds a character that no key has.")
        self._api_key = (api_key or "").strip()
        self._own_client = None if client is None else SdkClient.around(client)
        self._cloud = table.of_client(client)
        self._given_url = self._own_client.base_url if self._own_client else base_url

    @property
    def quirks(self) -> Quirks:
        return self._adjustments().quirks

    def provider(self) -> str:
        """An unknown server is taken for the named provider only if that provider's own variable points to it."""
        if self._cloud:
            return self._cloud.id
        named = self._named_provider()
        from_variable = named.url_from_environment()
        if not (url := self._given_url or from_variable):
            return named.id
        known = table.provider_at(url)
        return named.id if url.rstrip("/") == from_variable.rstrip("/") and known == table.host_of(url) else known

    def server(self) -> str:
        """Without a password or a path, which may hold a key."""
        url = self.client().base_url
        return f"{url.partition(':')[0]}://{table.host_of(url)}"

    def vertex_location(self) -> str | None:
        is_vertex = table.VERTEX in (self._cloud, self._named_provider())
        return (self.client().location or "global") if is_vertex else None

    def preload(self) -> None:
        """Import what its calls need, which takes seconds. Any thread may do this."""
        import_module("harness.providers.transport")
        if self._named is not table.GEMINI:
            import_module(table.default_provider(self.api).id)
        catalogue.context_window(self.provider(), self.name)

    def credentials(self) -> list[str]:
        if self._named is table.ANTHROPIC and ":" in self.name and self._url() is None:
            raise SetupError(
                f"{self.name!r} names none of the providers {', '.join(table.BY_PREFIX)}. "
                'For another, write "openai:NAME" and give its base URL.'
            )
        return self.client().secrets

    def client(self) -> Client:
        if self._own_client:
            return self._own_client
        shared = shared_gemini_client if self._named is table.GEMINI else shared_sdk_client
        return shared(self._named_provider(), self._url(), self._other_key())

    def _other_key(self) -> str | None:
        """None where the provider's own credentials go: to its hosts, and to the URL in its own variable."""
        named, url = self._named_provider(), (self._given_url or "").rstrip("/")
        is_own_host = url.startswith("https://") and table.of_url(url) is named
        is_own = not url or is_own_host or url == named.url_from_environment().rstrip("/")
        return self._api_key or (None if is_own else table.key_for(url))

    def accepted_params(self, params: Json) -> Json:
        """The parameters as the provider takes them. The same object if they are that already."""
        rules = self._adjustments()
        accepted = {**rules.adds, **params} if rules.adds else params
        refused = [name for name, since in rules.refuses.items() if name in params and self._version(accepted) >= since]
        return without(accepted, *refused) if refused else accepted

    async def send(self, request: ModelRequested, response: Response) -> None:
        import httpx2

        client = self.client()
        try:
            async with client.post(_http_request(request, client, response.is_masked)) as (head, chunks):
                response.begin(head.status_code, head.headers)
                async for chunk in chunks:
                    response.feed(chunk)
                    if response.failure:
                        break
        except httpx2.RequestError as error:
            kind = "timeout" if isinstance(error, httpx2.TimeoutException) else "connection"
            message = f"{httpx2.URL(client.base_url).host}: {str(error) or type(error).__name__}"
            response.failure = Failure(kind, message, response.status, retryable=True, billed=_may_have_arrived(error))

    def _version(self, params: Json) -> str:
        """The date of the version of Anthropic's API that a request asks for. Clouds take it in the body."""
        body = params | params.get("extra_body", {})
        headers = {name.lower(): value for name, value in params.get("extra_headers", {}).items()}
        version = body.get("anthropic_version") or headers.get("anthropic-version") or self.client().api_version
        return str(version)[-len("YYYY-MM-DD") :]

    def _named_provider(self) -> table.Provider:
        if self._named is not table.GEMINI:
            return self._named
        is_vertex = wants_vertex() or table.of_url(self._given_url or "") is table.VERTEX
        return table.VERTEX if is_vertex else table.GEMINI

    def _url(self) -> str | None:
        return self._given_url or self._named_provider().url_from_environment() or None

    def _adjustments(self) -> Adjustments:
        """A server that we do not know gets the quirks of the named provider, unless that only names a format."""
        url, named = self._url(), self._named_provider()
        is_generic = url is not None and named is table.OPENAI
        provider = self._cloud or table.of_url(url or "") or (None if is_generic else named)
        return adjustments_for(provider, self.api, self.name)


def _http_request(request: ModelRequested, client: Client, is_masked: bool) -> HttpRequest:
    wire_format, given, quirks = FORMATS[request.api], request.params.value, request.quirks or Quirks()
    params = without(given, *_NOT_IN_THE_BODY) | given.get("extra_body", {})
    headers = {"content-type": "application/json", **given.get("extra_headers", {})}
    if given.get("betas"):
        headers["anthropic-beta"] = ",".join(given["betas"])
    if table.is_on_loopback(client.base_url):
        headers[table.ATTEMPT_HEADER] = f"{request.run_id}/{request.id}"
        headers |= {table.MASKED_HEADER: "1"} if is_masked else {}
    return HttpRequest(
        wire_format.path_for(params),
        partial(wire_format.encode, params, request.history, quirks),
        lambda: wire_format.body(params, request.history.messages(), quirks),
        headers,
        bool(params.get("stream")),
        given.get("timeout"),
    )


def _may_have_arrived(error: Exception) -> bool:
    """A request that may have arrived may have been billed."""
    import httpx2

    return not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError)


class Model(Protocol):
    name: str
    api: Api
    price: Price | None  # where it is no provider's to set
    is_real: bool
    takes_temperature: bool

    @property
    def quirks(self) -> Quirks: ...

    def provider(self) -> str:
        """Whose prices apply."""

    def credentials(self) -> list[str]:
        """The secrets that its requests carry. Raises a SetupError if it needs some and has none."""

    async def send(self, request: ModelRequested, response: Response) -> None:
        """Make one attempt, and feed whatever comes of it to `response`."""


def find_model(model: str | Model, base_url: str | None, client: Any, api_key: str | None = None) -> Model:
    if model == DRY_RUN:
        return DryRunModel()
    if isinstance(model, str) and model.strip():
        return RemoteModel(model.strip(), base_url, client, api_key)
    if isinstance(model, str) or not hasattr(model, "send"):
        raise SetupError(f'model= takes a name such as "claude-sonnet-5" or "openai:NAME", not {model!r}.')
    return model


def preload(model: Model) -> None:
    """Call it on a thread before a model's first live call, so that slow imports do not hold up an event loop."""
    if isinstance(model, RemoteModel):
        model.preload()
