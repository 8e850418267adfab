"""Why a reply ended, in the words that `Turn.stop` has in every format."""

from __future__ import annotations

FINISHED = ("end_turn", "stop_sequence", "tool_use")
PAUSED = ("pause_turn", "compaction")  # the turn is not over, and the next request goes on with it

# The reply is of no use, but another try may go better.
BAD = {
    "empty_reply": "The model ended its turn without a word.",
    "malformed_function_call": "The model wrote a tool call that the provider could not read.",
    "malformed_response": "The model wrote a reply that the provider could not read.",
    "unexpected_tool_call": "The model called a tool that it does not have.",
    "too_many_tool_calls": "The model called the provider's own tools too often.",
    "no_image": "The model made no image.",
    "aborted": "The provider broke the reply off.",
}

SHORT_OF_AN_ANSWER = BAD | {
    "max_tokens": "The reply was cut off at max_tokens.",
    "model_context_window_exceeded": "The reply filled the context window.",
    "refusal": "The model refused.",
    "schema_enforcement_failed": "The provider could not make the reply fit its schema.",
    "server_timeout": "The provider ran out of time for the reply.",
    "missing_thought_signature": "The request lacks a signature that the model gave earlier.",
    "max_messages": "The reply reached the provider's limit on messages.",
    "tool_search_call": "The model wants the client to search for tools.",
    "mcp_approval_request": "The provider wants approval for a call to an MCP server.",
}
