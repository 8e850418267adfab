import asyncio
import json

import mcp
import openai
import shop
from mcp.server import MCPServer

server = MCPServer("shop", log_level="CRITICAL")
for each in (shop.refund, shop.find, shop.summarise, shop.price):
    server.add_tool(each)


async def main():
    model, messages = openai.OpenAI(), [{"role": "user", "content": shop.MESSAGE}]
    async with mcp.Client(server) as client:
        while (reply := model.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message).tool_calls:
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                result = await client.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.model_dump_json()})
    print(reply.content)


asyncio.run(main())
