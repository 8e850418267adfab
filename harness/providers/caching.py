"""How long a prompt's prefix must be before a provider caches it, by the providers' pages on prompt caching."""

from __future__ import annotations

import re
from functools import lru_cache

# The first match counts. Gateways write 4.5 for 4-5, and some put the version before the family.
_SMALLEST_PREFIXES = {
    r"opus-4[-.][56](?!\d)|haiku-4[-.]5|4[-.][56]-opus|4[-.]5-haiku": 4096,
    r"opus-4[-.]7(?!\d)|4[-.]7-opus|mythos-preview|3([-.]5)?-haiku|haiku-3": 2048,
    r"(opus|haiku|fable|mythos)-5|sonnet-5[-.]5(?!\d)": 512,
    r"gemini-2\.5": 2048,
    r"gemini-3-flash": 1024,
    r"gemini-": 4096,
    r"deepseek": 64,
}
_USUAL = 1024  # OpenAI's models, and the other Claude ones

LARGEST_MINIMUM = max(_SMALLEST_PREFIXES.values())


@lru_cache(maxsize=256)
def smallest_cacheable_prefix(model: str) -> int:
    """In tokens."""
    return next((tokens for pattern, tokens in _SMALLEST_PREFIXES.items() if re.search(pattern, model)), _USUAL)
