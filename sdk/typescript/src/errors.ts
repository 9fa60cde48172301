/** What the SDK throws. Each message is fit to show to a model. */

import type { Decision, JsonObject, NextStep } from "./types.js";

/** The base of the others. From a governed tool, all but `ToolError` mean that it did not run. */
export class DoorwardError extends Error {
  override name = "DoorwardError";
}

/** The gate refused the call. */
export class GovernanceDeniedError extends DoorwardError {
  override name = "GovernanceDeniedError";
  /** Stable, for programs. */
  readonly code: string;
  /** What to do next, for a model or a person. */
  readonly reason: string;
  readonly rule: string | undefined;
  readonly approvalId: string | undefined;
  readonly nextSteps: NextStep[];

  constructor(code: string, reason: string, more: Partial<Decision> = {}) {
    const steps = more.nextSteps?.length ? ` Next steps: ${JSON.stringify(more.nextSteps)}` : "";
    super(`Doorward refused this call (${code}): ${reason}${steps}`);
    this.code = code;
    this.reason = reason;
    this.rule = more.rule;
    this.approvalId = more.approvalId;
    this.nextSteps = more.nextSteps ?? [];
  }
}

/** The call is held. Once `approvalId` is approved, the same call is allowed. */
export class ApprovalRequiredError extends GovernanceDeniedError {
  override name = "ApprovalRequiredError";
}

/** The server did not accept a request, or its answer made no sense. */
export class ApiError extends DoorwardError {
  override name = "ApiError";
  readonly status: number;
  readonly body: unknown;
  readonly code: string | undefined;

  constructor(status: number, body: unknown) {
    const problem = Object(body) as JsonObject;
    const detail = String(problem.detail ?? problem.error ?? JSON.stringify(body));
    super(`Doorward answered ${status}: ${detail.slice(0, 2000)}`);
    this.status = status;
    this.body = body;
    this.code = typeof problem.code === "string" ? problem.code : undefined;
  }
}

/** No answer came, after every retry. */
export class UnreachableError extends DoorwardError {
  override name = "UnreachableError";
}

/** JSON cannot carry the arguments exactly, so they cannot be judged. */
export class InvalidArgumentsError extends DoorwardError {
  override name = "InvalidArgumentsError";
}

/** Stands in for a tool's own error, whose text the content policy masked or withheld. */
export class ToolError extends DoorwardError {
  override name = "ToolError";
}
