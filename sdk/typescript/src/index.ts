export { type Governance, type GovernContext, Withheld } from "./call.js";
export { type Client, type ClientOptions, createClient } from "./client.js";
export * from "./errors.js";
export { governedTool } from "./governed.js";
export type { Run, RunOptions } from "./run.js";
export type { Session, Sessions } from "./sessions.js";
export type * from "./types.js";
