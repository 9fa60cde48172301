/** Sessions: runs that are known by their id, and in which each call names its agent. */

import type { Client } from "./client.js";
import { Run, type RunOptions } from "./run.js";
import type { Decision, JsonObject, Outcome, Recorded } from "./types.js";

export interface Session {
  id: string;
  status: "open" | "closed";
  label?: string | undefined;
  external_ref?: string | undefined;
}

export class Sessions {
  readonly #client: Client;

  /** @internal */
  constructor(client: Client) {
    this.#client = client;
  }

  async openSession(options: Omit<RunOptions, "agent"> = {}): Promise<{ session: Session }> {
    const { id } = await this.#client.openRun(options);
    const { label, externalRef } = options;
    return { session: { id, status: "open", label, external_ref: externalRef } };
  }

  /** As `Run.check`. `checkId` is what a session calls `callId`. */
  async check(
    sessionId: string,
    { agentName, skillRef, input }: { agentName: string; skillRef: string; input?: object },
  ): Promise<Decision & { checkId: string }> {
    const decision = await new Run(this.#client, sessionId, agentName).check(skillRef, input);
    return { ...decision, checkId: decision.callId };
  }

  /** As `Run.record`. */
  record(sessionId: string, report: Outcome & { checkId: string }): Promise<Recorded> {
    return new Run(this.#client, sessionId).record(report.checkId, report);
  }

  /** As `Run.close`. */
  async closeSession(id: string): Promise<{ session: Session }> {
    await new Run(this.#client, id).close();
    return { session: { id, status: id === this.#client.ownRun ? "open" : "closed" } };
  }

  getSession(
    id: string,
  ): Promise<{ session: Session; actions: JsonObject[]; auditEvents: JsonObject[] }> {
    return this.#client.api.get(`/api/proxy/sessions/${encodeURIComponent(id)}`);
  }
}
