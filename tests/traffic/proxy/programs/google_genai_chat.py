"""After the question: `streamed` streams, and `vertex` goes to Vertex."""

import sys

from google import genai

question, *modes = sys.argv[1:]


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


with genai.Client(vertexai="vertex" in modes) as client:
    chat = client.chats.create(
        model="gemini-2.5-flash", config={"tools": [get_weather], "system_instruction": "Be brief."}
    )
    replies = chat.send_message_stream(question) if "streamed" in modes else [chat.send_message(question)]
    print("".join(part.text or "" for reply in replies for part in reply.parts or ()))
