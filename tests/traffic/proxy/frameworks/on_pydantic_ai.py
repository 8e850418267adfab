import shop
from pydantic_ai import Agent, ModelRetry, ToolOutput

tools = [shop.refund, shop.find, shop.summarise]
agent = Agent("openai-chat:gpt-4o", tools=tools, output_type=ToolOutput(shop.Verdict, name="Verdict"))


@agent.tool_plain
def price(item: str) -> int:
    try:
        return shop.price(item)
    except KeyError as error:
        raise ModelRetry("Ask for a hat.") from error


print(agent.run_sync(shop.MESSAGE).output)
