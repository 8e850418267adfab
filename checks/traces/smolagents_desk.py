"""Two turns on smolagents, traced by OpenInference."""

from openinference.instrumentation import using_attributes
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from smolagents import OpenAIModel, ToolCallingAgent, tool

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
SmolagentsInstrumentor().instrument(tracer_provider=provider)


@tool
def track(parcel: str) -> str:
    """Say where a parcel is.

    Args:
        parcel: Its number.
    """
    return f"{parcel} is in Leeds"


agent = ToolCallingAgent([track], OpenAIModel("gpt-4o", api_key="none"), name="desk", verbosity_level=-1)
with using_attributes(session_id="chat-1", user_id="ann"):
    agent.run("Where is parcel P7?")
    agent.run("Thanks.", reset=False)
