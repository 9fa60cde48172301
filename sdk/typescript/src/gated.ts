/**
 * Which tools need a mandate. Wrapping a tool is synchronous, so this is learnt when a run opens.
 * It shapes only what the model is offered: the gate enforces mandates whatever is known here.
 */

import type { Api } from "./api.js";
import type { JsonObject } from "./types.js";

export const MANDATE_HINT =
  "The id of the mandate that covers this call. A refusal says how to get one.";
// Runs that are never closed must not fill the memory. Tools are wrapped soon after the opening.
const MAX_RUNS = 10_000;

interface Entry {
  agent: string;
  /** A regular expression for the tools' names. */
  pattern: string;
}

export class Gated {
  readonly #runs = new Map<string, Entry[]>();

  async learn(api: Api, run: string): Promise<void> {
    const path = `/v1/runs/${encodeURIComponent(run)}/tools`;
    const { mandateRequired = [] } = await api.get<{ mandateRequired?: Entry[] }>(path);
    this.#runs.set(run, mandateRequired);
    if (this.#runs.size > MAX_RUNS) this.forget(this.#runs.keys().next().value as string);
  }

  forget(run: string): void {
    this.#runs.delete(run);
  }

  /** With no `agent`, the run has one of its own, and only that one's tools were listed. */
  has(run: string, agent: string | undefined, tool: string): boolean {
    return (this.#runs.get(run) ?? []).some(
      (entry) => (agent ?? entry.agent) === entry.agent && new RegExp(entry.pattern).test(tool),
    );
  }
}

/** A tool's JSON Schema, with room for a mandate. A strict one has no optional members. */
export function withMandateId<S extends object>(schema: S, strict = false): S {
  const mandateId = { type: strict ? ["string", "null"] : "string", description: MANDATE_HINT };
  const properties = { ...(schema as { properties?: JsonObject }).properties, mandateId };
  return { ...schema, properties, ...(strict && { required: Object.keys(properties) }) };
}
