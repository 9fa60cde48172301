import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspect } from "node:util";

import { ApiError, createClient, governedTool, UnreachableError, Withheld } from "@doorward/sdk";

import { ledger, openRun, relay } from "./support.js";

const BUSY = [503, '{"code": "busy"}'];

for (const [name, transport] of Object.entries({ "node:http": {}, fetch: { fetch } })) {
  /** A governed tool whose requests go through a relay. */
  async function through(t, faults, options) {
    const [run, { baseUrl, seen }] = [await openRun(), await relay(t, faults)];
    const door = createClient({ baseUrl, ...transport, ...options });
    const body = t.mock.fn(() => "project-nightjar");
    return { call: governedTool(door, run.id, "helpdesk", "echo", body), body, run, seen };
  }

  describe(`over ${name}`, () => {
    test("connections are kept", async (t) => {
      const { call, seen } = await through(t);
      for (let calls = 0; calls < 5; calls++) await call({});
      assert.ok(new Set(seen.map((it) => it.port)).size <= 2);
    });

    test("lost answers are asked for again and count once", async (t) => {
      const { call, body, run, seen } = await through(t, {
        check: ["lose", BUSY],
        record: ["lose"],
      });
      assert.equal(await call({}), "[REDACTED]");
      const keys = seen.filter((it) => it.route === "check").map((it) => it.key);
      assert.deepEqual(keys, Array(3).fill(keys[0] ?? "a key"));
      assert.deepEqual([body.mock.callCount(), (await run.events()).length], [1, 3]);
    });

    test("Retry-After is honoured within the timeout", async (t) => {
      const check = ["1", "60"].map((seconds) => [503, "", { "retry-after": seconds }]);
      const [{ call }, start] = [await through(t, { check }), performance.now()];
      await assert.rejects(call({}), { status: 503 });
      assert.ok(performance.now() - start >= 990);
    });

    test("a strange answer allows nothing", async (t) => {
      const bodies = ["<html>", "null", "{}", '{"allowed":"no","callId":"x"}', '{"allowed":true}'];
      const check = bodies.map((body) => [200, body]);
      check.push([500, '{"allowed":true,"callId":"x"}'], [307, "", { location: "/elsewhere" }]);
      const { call, body, seen } = await through(t, { check });
      while (check.length > 0) await assert.rejects(call({}), ApiError);
      assert.deepEqual([body.mock.callCount(), seen.length], [0, 7]);
    });

    test("a silent gate allows nothing", async (t) => {
      const faults = { check: ["hang", "lose"] };
      const { call, body } = await through(t, faults, { timeoutMs: 300, retries: 1 });
      await assert.rejects(call({}), UnreachableError);
      assert.equal(body.mock.callCount(), 0);
    });

    test("unrecorded output is withheld and never a failure", async (t) => {
      const warn = t.mock.method(process, "emitWarning", () => {});
      const { call, run } = await through(t, { record: [BUSY] }, { retries: 0 });
      const notice = await call({});
      assert.ok(notice instanceof Withheld);
      assert.doesNotMatch(inspect(notice) + JSON.stringify(notice), /nightjar/);
      assert.deepEqual([notice.code, notice.output], ["unrecorded", "project-nightjar"]);
      assert.match(warn.mock.calls.at(-1).arguments[0], /not on record/);
      assert.deepEqual(await ledger(run, "result"), []);

      const lax = await through(t, { record: [BUSY] }, { retries: 0, returnUnscreened: true });
      assert.equal(await lax.call({}), "project-nightjar");
    });
  });
}

test("bad settings are refused at once, and the key is never printed", () => {
  assert.throws(() => createClient({ baseUrl: "127.0.0.1:7373" }), TypeError);
  assert.throws(() => createClient({ apiKey: "key\r\nHost: x" }), TypeError);
  assert.doesNotMatch(inspect(createClient(), { depth: null }), /dwk_/);
});
