"""A tool's result as the item that answers its call. Our histories hold every result as a function's."""

from __future__ import annotations

from harness.core.jsonio import Json
from harness.formats.base import as_blocks, as_object, as_text
from harness.formats.responses.items import output_of

FAILED = "Error: "  # starts the output of a call that failed

_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def answer_to(call: Json, result: Json) -> list[Json]:
    """`result` is a function_call_output. Only it and a custom tool's output can hold both text and images."""
    kind, text = call.get("type", "function_call"), as_text(output_of(result))
    item = result | {"type": f"{kind}_output"} | ({"caller": call["caller"]} if call.get("caller") else {})
    has_failed = text.startswith(FAILED)
    match kind:
        case "function_call" | "custom_tool_call":
            return [item]
        case "apply_patch_call":
            return [item | {"output": text, "status": "failed" if has_failed else "completed"}]
        case "local_shell_call":
            return [item | {"output": text, "id": item["call_id"]}]
        case "shell_call":
            printed = {"stdout": "" if has_failed else text, "stderr": text if has_failed else ""}
            output = [printed | {"outcome": {"type": "exit", "exit_code": int(has_failed)}}]
            limit = as_object(call.get("action")).get("max_output_length")
            return [item | {"output": output} | ({"max_output_length": limit} if limit else {})]
        case "computer_call":
            return _screenshot(item)
    return [result]


def _screenshot(item: Json) -> list[Json]:
    """The API takes exactly one image, even from a call that failed. The tool's words follow in a message."""
    blocks = as_blocks(item.get("output"))
    url = next((block["image_url"] for block in reversed(blocks) if block.get("image_url")), _BLANK_SCREEN)
    said = as_text([block for block in blocks if block.get("text")])
    told = [{"role": "user", "content": f"The computer tool said: {said}"}] if said else []
    return [item | {"output": {"type": "computer_screenshot", "image_url": url}}, *told]
