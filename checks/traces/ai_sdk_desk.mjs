// Two turns on Vercel's AI SDK. The arguments name its integration and the exporter's encoding.
import { createOpenAI } from "@ai-sdk/openai";
import * as integrations from "@ai-sdk/otel";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, tool } from "ai";
import { z } from "zod";

const [integration, encoding] = process.argv.slice(2);
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${encoding}`);
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new integrations[integration]());

const track = tool({
  description: "Say where a parcel is.",
  inputSchema: z.object({ parcel: z.string() }),
  execute: async ({ parcel }) => `${parcel} is in Leeds`,
});
const model = createOpenAI({ apiKey: "none" }).chat("gpt-4o");
const messages = [];
for (const content of ["Where is parcel P7?", "Thanks."]) {
  messages.push({ role: "user", content });
  const telemetry = { functionId: "desk" };
  const result = await generateText({ model, system: "Be brief.", messages, tools: { track }, stopWhen: stepCountIs(5), telemetry });
  messages.push(...(result.responseMessages ?? result.response.messages));
}
await provider.shutdown();
