/** Tools for the Claude Agent SDK. A refusal is thrown, and its MCP server shows it to the model. */

import type { AnyZodRawShape, SdkMcpToolDefinition } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";
import { z as z3 } from "zod/v3";

import { type GovernContext, Withheld } from "./call.js";
import type { Client } from "./client.js";
import { MANDATE_HINT } from "./gated.js";
import { gateFor } from "./governed.js";

export * from "./errors.js";
export { type GovernContext, Withheld };

type Handler<S extends AnyZodRawShape> = SdkMcpToolDefinition<S>["handler"];
type Result = Awaited<ReturnType<Handler<AnyZodRawShape>>>;

/** As the SDK's `tool`, for `createSdkMcpServer`. The schema gains `mandateId` if it needs one. */
export function governClaudeTool<S extends AnyZodRawShape>(
  client: Client,
  context: GovernContext,
  name: string,
  description: string,
  inputSchema: S,
  handler: Handler<S>,
  extras?: Pick<SdkMcpToolDefinition, "annotations" | "_meta">,
): SdkMcpToolDefinition<S> {
  const gate = gateFor(client, context, (output) => Object(output).isError === true);
  // One shape cannot mix the two versions of Zod.
  const older = Object.values(inputSchema).some((member) => !("_zod" in member));
  const mandateId = (older ? z3.string().optional() : z.string().optional()).describe(MANDATE_HINT);
  return {
    ...extras,
    name,
    description,
    inputSchema: gate.gated ? { ...inputSchema, mandateId } : inputSchema,
    async handler(args, extra) {
      const { signal } = Object(extra) as { signal?: AbortSignal };
      const output = await gate.perform(args, (judged) => handler(judged, extra), signal);
      const asText = output instanceof Withheld || typeof output === "string";
      return asText ? { content: [{ type: "text", text: String(output) }] } : (output as Result);
    },
  };
}
