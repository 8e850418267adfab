from tests.formats.reading import events

URL = "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse&key=k"
IMAGE = {"inline_data": {"mime_type": "image/png", "data": "aW1hZ2U_"}}
REQUEST = {
    "generationConfig": {"maxOutputTokens": 50, "temperature": 0.5},
    "system_instruction": {"parts": {"text": "Be brief."}},
    "tools": [
        {"functionDeclarations": [{"name": "weather", "description": "Look it up.", "parameters": {"type": "object"}}]},
        {"googleSearch": {}},
    ],
    "contents": [
        {"parts": [{"text": "Where is this?"}, IMAGE]},
        {
            "role": "model",
            "parts": [
                {"text": "A fjord.", "thought": True},
                {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": "OPAQUE"},
            ],
        },
        {"role": "user", "parts": [{"function_response": {"name": "weather", "response": {"result": "Cold."}}}]},
    ],
}

GROUNDING = {
    "webSearchQueries": ["zürich"],
    "groundingChunks": [{"web": {"uri": "https://example.com/z", "title": "Zürich"}}],
    "groundingSupports": [{"segment": {"endIndex": 16, "text": "Zürich is warm."}, "groundingChunkIndices": [0]}],
}
USAGE = {
    "promptTokenCount": 110,
    "cachedContentTokenCount": 20,
    "toolUsePromptTokenCount": 10,
    "candidatesTokenCount": 23,
    "thoughtsTokenCount": 7,
}
CALLS = [
    {"functionCall": {"name": "weather", "args": {"city": "Bern"}}, "thoughtSignature": "OPAQUE"},
    {"functionCall": {"name": "weather"}},
]


def chunk(*parts, **candidate):
    content = {"role": "model", "parts": list(parts)}
    return {"responseId": "r1", "modelVersion": "m-1", "candidates": [{"content": content} | candidate]}


def thought(text):
    return {"text": text, "thought": True}


def arguments(piece):
    return {"functionCall": {"partialArgs": [{"jsonPath": "$.city", "stringValue": piece}], "willContinue": True}}


END = {"finishReason": "STOP", "groundingMetadata": GROUNDING}
WHOLE = chunk(thought("Search first."), {"text": "Zürich is warm. Checking."}, *CALLS, **END) | {"usageMetadata": USAGE}
OPENED = {"functionCall": {"name": "weather", "willContinue": True}, "thoughtSignature": "OPAQUE"}
STREAM = events(
    chunk(thought("Search ")) | {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 99}},
    chunk(thought("first."), {"text": "Zürich "}),
    chunk({"text": "is warm. Checking."}),
    *map(chunk, [OPENED, arguments("Be"), arguments("rn"), {"functionCall": {}}, CALLS[1]]),
    chunk({"text": ""}, **END) | {"usageMetadata": USAGE},
    end="\r\n",
)
CUT_OFF_CALL = events(chunk(OPENED), chunk(arguments("Be"), finishReason="MAX_TOKENS"))
ERROR_IN_STREAM = (
    events(chunk({"text": "Zür"})) + b'{\n  "error": {"code": 503, "message": "Busy.", "status": "UNAVAILABLE"}\n}\n'
)
REFUSAL = {"promptFeedback": {"blockReason": "OTHER"}}
TOO_LONG = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
OVERFLOW = {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": TOO_LONG}}
