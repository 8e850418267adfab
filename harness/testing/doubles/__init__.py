"""Each API as a scripted model plays it: how it words a reply, and which requests it refuses."""

from harness.core.values import Api
from harness.testing.doubles.anthropic import AnthropicDouble
from harness.testing.doubles.base import Double
from harness.testing.doubles.gemini import GeminiDouble
from harness.testing.doubles.openai import OpenAIDouble
from harness.testing.doubles.responses import ResponsesDouble

DOUBLES: dict[Api, type[Double]] = {
    "anthropic": AnthropicDouble,
    "openai": OpenAIDouble,
    "openai-responses": ResponsesDouble,
    "gemini": GeminiDouble,
}
