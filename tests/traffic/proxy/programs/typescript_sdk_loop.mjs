import Anthropic from "@anthropic-ai/sdk";

const tools = [
  {
    name: "get_weather",
    description: "Today's weather in a city.",
    input_schema: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
];

const client = new Anthropic();
const messages = [{ role: "user", content: process.argv[2] }];
for (;;) {
  const request = { model: "claude-sonnet-4-5", max_tokens: 100, tools, messages };
  const reply = await client.messages.stream(request).finalMessage();
  const calls = reply.content.filter((block) => block.type === "tool_use");
  if (calls.length === 0) {
    console.log(reply.content[0].text);
    break;
  }
  const results = calls.map((call) => ({
    type: "tool_result",
    tool_use_id: call.id,
    content: `Sunny in ${call.input.city}`,
  }));
  messages.push({ role: "assistant", content: reply.content }, { role: "user", content: results });
}
