// Prints the milliseconds of a governed call that returns its argument, which is read from input.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";

const { createClient } = await import(process.argv[2]);
const run = await createClient({ baseUrl: process.env.DOORWARD_URL, apiKey: process.env.DOORWARD_API_KEY }).openRun();
const echo = run.tool("echo", async ({ data }) => data);
const given = await json(process.stdin);
await echo({ data: "warm" });
const start = performance.now();
const shown = await echo(given);
console.log(performance.now() - start);
assert.equal(typeof shown, typeof given.data);
