import copy

import agents
import openai
import shop

model = agents.OpenAIChatCompletionsModel("gpt-4o", openai.AsyncOpenAI())
tools = [agents.function_tool(each) for each in (shop.refund, shop.find, shop.summarise, shop.price)]
manager = agents.Agent("manager", model=model, tools=[copy.copy(tools[0])])
desk = agents.Agent("desk", model=model, tools=tools, handoffs=[manager])
print(agents.Runner.run_sync(desk, shop.MESSAGE, run_config=agents.RunConfig(tracing_disabled=True)).final_output)
