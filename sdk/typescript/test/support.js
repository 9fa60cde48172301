// Run the tests through `scripts/test-sdks`, which starts the server.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { createClient } from "@doorward/sdk";

export const client = createClient();
export const DENIAL = /Refunds above 1000 go through finance/;
export const PAYMENT = { amount: 45000, payee: "acme" };

export const openRun = () => client.openRun({ agent: "helpdesk" });
export const contextOf = (run, skillRef) => ({ sessionId: run.id, skillRef });
export const mandate = async () =>
  (await client.mandates.create("ACH-TXN-v1", PAYMENT, "helpdesk")).id;

/** The payloads of a run's events of one type. */
export async function ledger(run, type) {
  return (await run.events()).filter((it) => it.type === type).map((it) => it.payload);
}

export async function lastOutcome(run) {
  return (await run.events()).at(-1).detail.outcome;
}

/** Decides the next approval of a run. */
export async function decide(run, decision) {
  const url = `${process.env.DOORWARD_URL}/v1/approvals`;
  const headers = { authorization: `Bearer ${process.env.APPROVER_KEY}` };
  for (let tries = 0; tries < 1000; tries++) {
    const { approvals } = await (await fetch(url, { headers })).json();
    const held = approvals.find((it) => it.run === run.id);
    const body = JSON.stringify({ decision, reason: "As agreed." });
    if (held) return fetch(`${url}/${held.id}/decision`, { method: "POST", headers, body });
    await sleep(20);
  }
}

/** Serves `answer(request, body, response)` until the test ends, and gives its address. */
export async function serve(test, answer) {
  const server = createServer(async (request, response) => {
    await answer(request, await text(request), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Passes requests on, unless `faults` has one queued for the route. */
export async function relay(test, faults = {}) {
  const seen = [];
  const baseUrl = await serve(test, async ({ method, url, headers, socket }, body, response) => {
    const route = url.split("/").at(-1);
    seen.push({ route, key: headers["idempotency-key"], port: socket.remotePort });
    const fault = faults[route]?.shift();
    if (Array.isArray(fault)) return response.writeHead(fault[0], fault[2]).end(fault[1]);
    const request = { method, headers, body: body || undefined };
    const answer = await fetch(process.env.DOORWARD_URL + url, request);
    if (fault === "lose") socket.destroy();
    if (!fault) response.writeHead(answer.status).end(await answer.text());
  });
  return { baseUrl, seen };
}
