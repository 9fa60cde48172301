// A server with the habits of real ones: quirky.mjs [PORT]. Without a port it speaks over stdio.
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const results = {
  initialize: '{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}',
  "tools/list": '{"tools": [{"name": "cut"}, {"name": "nan"}]}',
  cut: JSON.stringify({ content: [{ type: "text", text: "\\ud83d 😀😀".slice(0, -1) }] }),
  nan: '{"content": [], "structuredContent": {"mean": NaN}}',
};

function answer({ id, method, params }) {
  const result = results[params?.name ?? method];
  return `{"jsonrpc": "2.0", "id": ${id}, ${result ? `"result": ${result}` : '"error": {"code": -32601, "message": "no"}'}}`;
}

if (process.argv[2] === undefined) {
  createInterface({ input: process.stdin }).on("line", (line) => {
    const message = JSON.parse(line);
    if (message.id !== undefined) console.log(`{"level": "info", "id": ${message.id}}\n${answer(message)}`);
  });
} else {
  const server = createServer(async (request, response) => {
    const location = { "/mcp": "/mcp/", "/away": `http://localhost:${server.address().port}/mcp/` }[request.url];
    const message = JSON.parse(Buffer.concat(await request.toArray()));
    if (location) return response.writeHead(307, { location }).end();
    if (message.id === undefined) return response.writeHead(202).end();
    response.writeHead(200, { "content-type": "text/event-stream" }).end(`event: ping\ndata: alive\n\ndata: ${answer(message)}\n\n`);
  });
  server.listen(Number(process.argv[2]), "127.0.0.1", () =>
    console.error(JSON.stringify({ message: "listening", url: `http://127.0.0.1:${server.address().port}` })),
  );
}
