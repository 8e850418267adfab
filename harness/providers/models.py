"""What a live run needs of a model, and which model a name stands for."""

from __future__ import annotations

from typing import Any, Protocol

from harness.core.errors import SetupError
from harness.core.values import Api, Price
from harness.events import ModelRequested
from harness.formats.request import Quirks
from harness.providers.dry_run import DRY_RUN as DRY_RUN
from harness.providers.dry_run import DryRunModel
from harness.providers.remote import RemoteModel
from harness.providers.response import Response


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
