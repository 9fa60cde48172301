// An MCP server with fixed answers, in both eras: mcp_upstream.js PORT TOOLS
const [port, count] = process.argv.slice(2).map(Number);
const inputSchema = { type: "object", properties: { order: { type: "string" } } };
const tools = Array.from({ length: count }, (_, i) => ({ name: `tool_${i}`, description: `Looks up an order in ledger ${i}.`, inputSchema }));
const capabilities = { tools: {} };
const cacheable = { ttlMs: 0, cacheScope: "public" };
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "fixed", version: "1" } },
  "server/discover": { supportedVersions: ["2026-07-28"], capabilities, ...cacheable },
  "tools/list": { tools, ...cacheable },
  "tools/call": { content: [{ type: "text", text: "The order shipped on Tuesday." }] },
};
const texts = new Map(Object.entries(results).map(([method, result]) => [method, JSON.stringify({ ...result, resultType: "complete" })]));

require("node:http")
  .createServer((request, response) => {
    let body = "";
    request.on("data", (chunk) => (body += chunk));
    request.on("end", () => {
      if (request.method !== "POST") return response.writeHead(405).end();
      const { id, method } = JSON.parse(body);
      if (id === undefined) return response.writeHead(202).end();
      response.setHeader("content-type", "application/json");
      response.end(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${texts.get(method) ?? "{}"}}`);
    });
  })
  .listen(port, "127.0.0.1");
