// An MCP server and a model provider that give back what they get. With no PORT, MCP over stdio.
const capabilities = { tools: {} };
const results = {
  initialize: () => ({ protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "echo", version: "1" } }),
  "tools/list": () => ({ tools: [{ name: "echo", inputSchema: { type: "object" } }] }),
  "tools/call": (params) => ({ content: [{ type: "text", text: "Done." }], structuredContent: params.arguments }),
  ping: () => ({}),
};

function mcp({ id, method, params }) {
  const answer = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: "no such method" } };
  return id === undefined ? "" : `${JSON.stringify({ jsonrpc: "2.0", id, ...answer })}\n`;
}

function chat({ stream, messages: [{ content }] }, response) {
  const answer = (choice) => JSON.stringify({ id: "chatcmpl-1", choices: [{ index: 0, ...choice }] });
  if (!stream) return response.end(answer({ message: { role: "assistant", content }, finish_reason: "stop" }));
  const events = content.match(/.{1,200}/gsu).map((content) => answer({ delta: { content } }));
  response.setHeader("content-type", "text/event-stream");
  response.end([...events, "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));
}

async function serve(request, response) {
  if (request.method !== "POST") return response.writeHead(405).end();
  const body = await require("node:stream/consumers").json(request);
  response.setHeader("content-type", "application/json");
  if (request.url !== "/mcp") return chat(body, response);
  response.writeHead(body.id === undefined ? 202 : 200).end(mcp(body));
}

const port = Number(process.argv[2]);
if (port) require("node:http").createServer(serve).listen(port, "127.0.0.1");
else require("node:readline").createInterface(process.stdin).on("line", (line) => process.stdout.write(mcp(JSON.parse(line))));
