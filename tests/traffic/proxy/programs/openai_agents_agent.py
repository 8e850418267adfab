"""After the question: `chained` or `conversation` leaves the history on the server, and `streamed` streams."""

import asyncio
import sys

import agents
import openai

agents.set_tracing_disabled(True)  # it would upload traces
question, *modes = sys.argv[1:]


@agents.function_tool
def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


async def main():
    async with openai.AsyncOpenAI() as client:
        agent = agents.Agent(
            "forecaster",
            tools=[get_weather],
            instructions="Be brief.",
            model=agents.OpenAIResponsesModel("gpt-4o", client),
        )
        history = {"auto_previous_response_id": "chained" in modes}
        if "conversation" in modes:
            history["conversation_id"] = (await client.conversations.create()).id
        if "streamed" not in modes:
            return await agents.Runner.run(agent, question, **history)
        result = agents.Runner.run_streamed(agent, question, **history)
        async for _ in result.stream_events():
            pass
        return result


print(asyncio.run(main()).final_output)
