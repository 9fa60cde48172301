/** The server's answers. Each may have more members than are listed; see `/openapi.json`. */

/** One thing that a refused agent can do. */
export interface NextStep {
  description: string;
  method?: string;
  path?: string;
  body?: unknown;
  args?: Record<string, unknown>;
}

/** The gate's answer to a check. Run the tool only if `allowed`, which is false for a hold. */
export interface Decision {
  allowed: boolean;
  /** The idempotency key was seen before, and this is no new go-ahead. */
  repeated?: boolean;
  verdict: "allow" | "hold" | "deny";
  callId: string;
  code?: string;
  reason?: string;
  layer?: string;
  rule?: string;
  approvalId?: string;
  nextSteps?: NextStep[];
  /** Given if the call had stand-ins: the arguments to run the tool with. */
  args?: JsonObject;
}

/** What came of an allowed call. It failed if it has an `error`. */
export interface Outcome {
  output?: unknown;
  error?: unknown;
}

/** An outcome as the agent may see it. With a `code`, a rule withheld it, and `output` says why. */
export interface Recorded extends Outcome {
  code?: string;
}

export type Inspection =
  | { verdict: "allow" | "redact"; content: unknown }
  | { verdict: "deny"; code: string; reason: string };

export interface Approval {
  id: string;
  status: "pending" | "approved" | "rejected" | "used" | "expired" | "withdrawn";
  [member: string]: unknown;
}

export interface Mandate {
  id: string;
  status: string;
  nextSteps: NextStep[];
  [member: string]: unknown;
}

export type Verification =
  { ok: true; count: number; headHash: string } | { ok: false; count: number; reason: string };

export type JsonObject = Record<string, unknown>;
