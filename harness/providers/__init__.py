"""Model providers: wire formats as pure functions, apart from the SDK clients that send them."""

from harness.providers.anthropic import AnthropicWire
from harness.providers.openai import OpenAIWire
from harness.providers.wire import Wire
from harness.values import Api

WIRES: dict[Api, Wire] = {"anthropic": AnthropicWire(), "openai": OpenAIWire()}
