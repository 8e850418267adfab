import { appendFileSync } from "node:fs";

import Anthropic from "@anthropic-ai/sdk";

import { recorded } from "./recorded.mjs";

const refund = await recorded("refund", ({ order }) => {
  appendFileSync("ledger.txt", "refund\n");
  if (order < 0) throw new RangeError("No such order.");
  return { order, receipt: Math.random() };
});

const client = new Anthropic();
const messages = [{ role: "user", content: process.argv[2] }];
for (;;) {
  const { content } = await client.messages.create({ model: "claude-sonnet-4-5", max_tokens: 100, messages });
  if (content[0].type === "text") {
    console.log(content[0].text);
    break;
  }
  const results = content.map(async ({ id, input }) => ({
    type: "tool_result",
    tool_use_id: id,
    content: await refund(input).then(JSON.stringify, String),
  }));
  messages.push({ role: "assistant", content }, { role: "user", content: await Promise.all(results) });
}
