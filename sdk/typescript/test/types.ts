// Never run: it shows that the published types infer what a user expects.

import { createSdkMcpServer } from "@anthropic-ai/claude-agent-sdk";
import { createClient, GovernanceDeniedError, governedTool } from "@doorward/sdk";
import { governClaudeTool } from "@doorward/sdk/claude-agent";
import { governLangChainTool, governToolkit } from "@doorward/sdk/langchain";
import { governOpenAITool } from "@doorward/sdk/openai-agents";
import { tool } from "@langchain/core/tools";
import { Agent } from "@openai/agents-core";
import { createAgent } from "langchain";
import { z } from "zod";

const client = createClient({ baseUrl: process.env.URL, apiKey: process.env.KEY });
const { session } = await client.proxy.openSession({ label: "types" });
const context = { sessionId: session.id, agentName: "a", skillRef: "t" };

const double = governedTool(client, session.id, "a", "t", async ({ n }: { n: number }) => n * 2);
(await double({ n: 1, mandateId: "m" })) satisfies number;
// @ts-expect-error The arguments keep their type.
await double({ n: "1" });
// Arguments without a type can still be taken apart.
await governedTool(client, session.id, "a", "t", async ({ rows }) => rows.length)({ rows: [] });

const schema = z.object({ n: z.number() });
const own = tool(({ n }) => n, { name: "t", description: "", schema });
const governed = governLangChainTool(client, context, own);
await governed.invoke({ n: 1 });
createAgent({
  model: "m",
  tools: [governed, ...governToolkit(client, context, [own], { t: "t" })],
});

const claude = governClaudeTool(client, context, "t", "", schema.shape, async ({ n }) => ({
  content: [{ type: "text", text: n.toFixed() }],
}));
createSdkMcpServer({ name: "s", tools: [claude] });

const openai = governOpenAITool(client, context, {
  name: "t",
  description: "",
  parameters: schema,
  execute: ({ n }) => n.toFixed(),
});
export const agent = new Agent({ name: "a", tools: [openai] });
export const code = (error: unknown) => error instanceof GovernanceDeniedError && error.code.length;
