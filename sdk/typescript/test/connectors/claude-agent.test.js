import assert from "node:assert/strict";
import { test } from "node:test";

import * as sdk from "@doorward/sdk";
import { GovernanceDeniedError, governClaudeTool } from "@doorward/sdk/claude-agent";
import { z } from "zod";

import * as support from "../support.js";

const { client, contextOf, openRun } = support;
const say = (text) => ({ content: [{ type: "text", text }] });

test("a tool in a session, called directly", async () => {
  const { session } = await client.proxy.openSession({ label: "claude", externalRef: "t-2" });
  const shape = { rows: z.array(z.string()) };
  const govern = (skillRef) =>
    governClaudeTool(
      client,
      { sessionId: session.id, agentName: "recon-preparer", skillRef },
      "count_rows",
      "Counts rows.",
      shape,
      async ({ rows }) => say(`${rows.length} rows`),
    );
  const { handler, ...definition } = govern("txn-match@1");
  assert.deepEqual(definition, {
    name: "count_rows",
    description: "Counts rows.",
    inputSchema: shape,
  });
  assert.deepEqual(await handler({ rows: ["a", "b"] }, {}), say("2 rows"));
  await assert.rejects(govern("refund").handler({ rows: [] }, {}), GovernanceDeniedError);
  assert.equal(GovernanceDeniedError, sdk.GovernanceDeniedError);
  await client.proxy.closeSession(session.id);
});

test("a result that reports an error is recorded as a failure", async () => {
  const [run, result] = [await openRun(), { ...say("No such order."), isError: true }];
  const echo = governClaudeTool(client, contextOf(run, "echo"), "echo", "", {}, async () => result);
  assert.equal(await echo.handler({}, {}), result);
  assert.equal(await support.lastOutcome(run), "failed");
});
