"""Two turns on Strands Agents, traced by its own telemetry."""

import os

from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry

StrandsTelemetry().setup_otlp_exporter()


@tool
def track(parcel: str) -> str:
    """Say where a parcel is."""
    return f"{parcel} is in Leeds"


model = OpenAIModel(client_args={"base_url": os.environ["OPENAI_BASE_URL"], "api_key": "none"}, model_id="gpt-4o")
who = {"session.id": "chat-1", "user.id": "ann"}
agent = Agent(model, tools=[track], system_prompt="Be brief.", trace_attributes=who, callback_handler=None, name="desk")
agent("Where is parcel P7?")
agent("Thanks.")
