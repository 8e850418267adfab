"""OpenAI's Responses API and Gemini for the stand-in provider, written from their references and not by our formats."""

import json

from aiohttp import web

from harness.traffic.proxy.recorded_tools import AllowedTools


def next_move(last_message):
    """The city to ask the weather for, and the answer once that is known."""
    last = json.dumps(last_message)
    city = last.partition(" in ")[2].partition('"')[0].strip("?")
    return city, f"It is sunny in {city}." if "Sunny" in last else None


def event_stream(events, line_end="\n"):
    frames = (f"event: {each['type']}{line_end}" if "type" in each else "" for each in events)
    data = (f"{frame}data: {json.dumps(each)}{line_end * 2}" for frame, each in zip(frames, events, strict=True))
    return web.Response(text="".join(data), content_type="text/event-stream")


def gemini(request, body):
    city, answer = next_move(body["contents"][-1])
    call = {"functionCall": {"name": "get_weather", "args": {"city": city}}, "thoughtSignature": "c2lnbmVk"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6, "totalTokenCount": 110}

    def chunk(part, is_last=True):
        candidate = {"content": {"role": "model", "parts": [part]}} | ({"finishReason": "STOP"} if is_last else {})
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}

    if request.path.endswith(":generateContent"):
        return web.json_response(chunk({"text": answer} if answer else call))
    chunks = [chunk({"text": answer[:5]}, False), chunk({"text": answer[5:]})] if answer else [chunk(call)]
    return event_stream(chunks, "\r\n") if request.query.get("alt") == "sse" else web.json_response(chunks)


class Responses:
    """It keeps its responses. One in the background is done at the second poll."""

    def __init__(self):
        self.stored, self.polled, self.conversations = {}, set(), 0

    def answer(self, request, body):
        if request.path.endswith("/conversations"):
            self.conversations += 1
            return web.json_response({"id": f"conv_{self.conversations}", "object": "conversation", "created_at": 1})
        if request.path.endswith("/responses"):
            return self._create(body)
        response = self.stored[request.path.partition("/responses/")[2]]
        if request.query.get("stream") == "true":
            return event_stream(_events(response)[int(request.query.get("starting_after", -1)) + 1 :])
        is_done = response["id"] in self.polled
        self.polled.add(response["id"])
        return web.json_response(response if is_done else _unfinished(response, "in_progress"))

    def _create(self, body):
        assert body.get("previous_response_id") in (None, *self.stored)
        number = len(self.stored) + 1
        city, answer = next_move(body["input"] if isinstance(body["input"], str) else body["input"][-1])
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "c2VhbGVk"}
        if answer:
            content = [{"type": "output_text", "text": answer, "annotations": []}]
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        else:
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "get_weather"}
            item["arguments"] = json.dumps({"city": city})
        response = self.stored[f"resp_{number}"] = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1764583200,
            "model": "gpt-4o",
            "status": "completed",
            "background": bool(body.get("background")),
            "output": [reasoning, item | {"status": "completed"}],
            "usage": {
                "input_tokens": 100,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": 10,
                "output_tokens_details": {"reasoning_tokens": 6},
                "total_tokens": 110,
            },
        }
        if body.get("stream"):  # in the background, it ends early, to be taken up again
            return event_stream(_events(response)[: 2 if body.get("background") else None])
        return web.json_response(_unfinished(response, "queued") if body.get("background") else response)


def _unfinished(response, status):
    return response | {"status": status, "output": [], "usage": None}


def _events(response):
    events = [{"type": "response.created", "response": _unfinished(response, "in_progress")}]
    for index, item in enumerate(response["output"]):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


UNWRAPPED = AllowedTools(all_unwrapped=True)  # for a test that plays the program itself, and so has no wrappers
