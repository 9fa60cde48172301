import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

test("the manual's examples run", async () => {
  const page = await readFile(new URL("sdk.md", import.meta.url), "utf8");
  const examples = [...page.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
  const given = `
    export const paid = [];
    const pay = (...payment) => paid.push(payment);
    const [prompt, rows, signal] = ["Refund A-1001", [], undefined];`;
  const program = new URL("manual.mjs", import.meta.url);
  await writeFile(program, [given, ...examples].join("\n"));
  assert.deepEqual((await import(program)).paid, [["A-1001", 40]]);
});
