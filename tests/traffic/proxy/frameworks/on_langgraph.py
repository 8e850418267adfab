import asyncio

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt


@tool
def escalate(runtime: ToolRuntime) -> Command:
    """It is given the graph's state, waits for a person, and returns an object of the framework."""
    shop.write("escalate")
    return Command(update={"messages": [ToolMessage(interrupt("May I?"), tool_call_id=runtime.tool_call_id)]})


@wrap_tool_call
async def tell_the_model(request, handler):
    try:
        return await handler(request)
    except KeyError as error:
        return ToolMessage(repr(error), tool_call_id=request.tool_call["id"])


async def main():
    agent = create_agent(
        ChatOpenAI(model="gpt-4o", use_responses_api=False),
        [shop.refund, shop.find, shop.summarise, shop.price, escalate],
        middleware=[tell_the_model],
        response_format=ToolStrategy(shop.Verdict),
        checkpointer=InMemorySaver(),
    )
    config = {"configurable": {"thread_id": "1"}}
    state = await agent.ainvoke({"messages": [("user", shop.MESSAGE)]}, config)
    print(state["__interrupt__"][0].value)
    print((await agent.ainvoke(Command(resume="Yes."), config))["structured_response"])


asyncio.run(main())
