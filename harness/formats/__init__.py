"""Wire formats as pure functions, a folder each."""

from harness.core.values import Api
from harness.formats.anthropic.format import AnthropicFormat
from harness.formats.base import Format
from harness.formats.openai.format import OpenAIFormat

FORMATS: dict[Api, Format] = {"anthropic": AnthropicFormat(), "openai": OpenAIFormat()}
