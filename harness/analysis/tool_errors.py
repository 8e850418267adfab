"""Tool failures that only the result's text shows. Many tools report them so, and some wire formats have no flag."""

from __future__ import annotations

import re

from harness.core.jsonio import loads
from harness.core.values import ToolResult
from harness.formats.base import as_text

# Only how a result begins counts: a page or a log that mentions an error further on is no failure of the tool.
_ERROR_PROSE = re.compile(
    r"""\s*(?:
        (?i:(?:tool[ _])?error|exception|failed|failure|fatal)(?:[ ]\d{3})?[ ]?(?::|!|-[ ]|\.?\s*\Z)
      | \[(?i:error)\] | <(?:tool_use_)?error>
      | (?:\w+\.)*[A-Z]\w*(?:Error|Exception)[:(]
      | Traceback[ ]\(most[ ]recent[ ]call[ ]last\)
      | An[ ](?:unexpected[ ])?error[ ](?:has[ ])?occurred
      | Error[ ](?:while|when|executing|calling|running|invoking)[ ]
      | Failed[ ]to[ ]
    )""",
    re.VERBOSE,
)
_ERROR_KEY = re.compile(r'"(?:errors?|is_?error|success|ok|status)"', re.IGNORECASE)
_LONGEST_JSON = 4000  # characters; a longer object holds data, and parsing every one would slow indexing


def is_text_error(result: ToolResult) -> bool:
    """The result is not flagged as an error, but reads like one: `Error: no such user`, or `{"error": …}`."""
    if result.error:
        return False
    text = as_text(result.output)
    return _is_error_object(text) if text[:40].lstrip().startswith("{") else bool(_ERROR_PROSE.match(text, 0, 200))


def has_failed(result: ToolResult) -> bool:
    return bool(result.error) or is_text_error(result)


def _is_error_object(text: str) -> bool:
    if len(text) > _LONGEST_JSON or not _ERROR_KEY.search(text):
        return False
    try:
        fields = {name.lower().replace("_", ""): value for name, value in loads(text).items()}
    except ValueError:
        return False
    if isinstance(worked := fields.get("success", fields.get("ok")), bool):
        return not worked
    # A status of "failed" is left alone: it is as often the state of the payment or job that was looked up.
    has_errors = isinstance(errors := fields.get("errors"), list | dict) and errors and not fields.get("data")
    return bool(fields.get("error") or fields.get("iserror") or has_errors or fields.get("status") == "error")
