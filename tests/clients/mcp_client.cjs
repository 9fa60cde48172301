// The official TypeScript client, through the tool door.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const { DOORWARD, DOORWARD_URL, DOORWARD_API_KEY, APPROVER_KEY, FOLDER } = process.env;
const bearer = (key) => ({ headers: { authorization: `Bearer ${key}` } });
const transports = {
  http: () => new StreamableHTTPClientTransport(new URL(`${DOORWARD_URL}/mcp`), { requestInit: bearer(DOORWARD_API_KEY) }),
  stdio: () => new StdioClientTransport({ command: DOORWARD, args: ["mcp"], env: process.env }),
};

async function approve() {
  const { approvals } = await (await fetch(`${DOORWARD_URL}/v1/approvals`, bearer(APPROVER_KEY))).json();
  const decision = { method: "POST", body: '{"decision": "approve"}', ...bearer(APPROVER_KEY) };
  for (const { id } of approvals) await fetch(`${DOORWARD_URL}/v1/approvals/${id}/decision`, decision);
}

async function work(client, label) {
  const call = async (name, args = {}, onprogress) => {
    const { isError = false, content } = await client.callTool({ name, arguments: args }, { onprogress });
    return `${isError ? "error" : "ok"}: ${content.map((part) => part.text).join(" ")}`;
  };
  const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
  assert.equal(tools.files__move_file, undefined);
  assert.deepEqual(tools.files__write_file.inputSchema.required, ["path", "content"]);

  assert.equal(await call("all__echo", { message: "hello" }), "ok: Echo: hello");
  assert.equal(await call("files__read_text_file", { path: `${FOLDER}/note.txt` }), "ok: The account is [REDACTED].");
  assert.match(await call("files__read_text_file", { path: `${FOLDER}/a.key` }), /^error: .*no_keys/);
  assert.match(await call("all__get-env"), /^error: .*not granted/);

  await call("files__write_file", { path: `${FOLDER}/${label}`, content: label }, approve);
  assert.equal(readFileSync(`${FOLDER}/${label}`, "utf8"), label);

  const steps = [];
  await call("all__trigger-long-running-operation", { duration: 0.3, steps: 3 }, ({ progress }) => steps.push(progress));
  assert.equal(steps[0], 1);
  assert.match(await call("all__trigger-elicitation-request"), /the requester/);

  const { prompts } = await client.listPrompts();
  assert.deepEqual(prompts.map((prompt) => prompt.name), ["all__simple-prompt"]);
  assert.ok((await client.getPrompt({ name: prompts[0].name })).messages[0]);
  const { resources } = await client.listResources();
  assert.ok((await client.readResource({ uri: resources[0].uri })).contents[0]);
}

async function main() {
  for (const [way, transport] of Object.entries(transports)) {
    for (const mode of ["legacy", "auto"]) {
      const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
      const client = new Client({ name: "test", version: "1" }, options);
      client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "the requester" } }));
      await client.connect(transport());
      await work(client, `${way}-${mode}`);
      console.log(way, client.getNegotiatedProtocolVersion());
      await client.close();
    }
  }
}

main();
