// Times governed calls, and the same two requests through `node:http`.

import assert from "node:assert/strict";
import { Agent, request } from "node:http";

const [sdk, port, runId, token, seconds] = process.argv.slice(2);
const { createClient } = await import(sdk);
const agent = new Agent({ keepAlive: true });
const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };

const refund = async ({ order, amount }) => ({ order, refunded: amount });

function post(route, body) {
  const path = `/v1/runs/${runId}/${route}`;
  return new Promise((resolve) => {
    request({ agent, host: "127.0.0.1", port, method: "POST", path, headers }, (response) => {
      let text = "";
      response.on("data", (chunk) => (text += chunk)).on("end", () => resolve(JSON.parse(text)));
    }).end(JSON.stringify(body));
  });
}

async function byHand(args) {
  const { callId } = await post("check", { tool: "tool_0", args });
  return (await post("record", { callId, output: await refund(args) })).output;
}

const run = await createClient({ baseUrl: `http://127.0.0.1:${port}`, apiKey: token }).openRun();
const ways = [byHand, run.tool("tool_0", refund)];
const samples = [[], []];
const end = performance.now() + seconds * 1000;
while (performance.now() < end) {
  for (const [index, way] of ways.entries()) {
    const start = performance.now();
    const output = await way({ order: "A-1001", amount: 40 });
    samples[index].push(performance.now() - start);
    assert.deepEqual(output, { order: "A-1001", refunded: 40 });
  }
}
console.log(JSON.stringify(samples));
