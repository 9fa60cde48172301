// sandbox-runtime's proxy alone: it ends TLS, asks a callback about each request, and adds the credential.

import fs from "node:fs";

const [library, port, upstreamCa] = process.argv.slice(2);
const { createHttpProxyServer } = await import(`${library}/dist/sandbox/http-proxy.js`);
const { createMitmCA } = await import(`${library}/dist/sandbox/mitm-ca.js`);
const mitmCA = createMitmCA({});
fs.writeFileSync("ca.pem", mitmCA.certPem);
createHttpProxyServer({
  mitmCA,
  filter: (_, host) => host === "localhost",
  filterRequest: async (request) => ({ action: request.method === "GET" ? "allow" : "deny" }),
  mutateHeaders: (headers) => void (headers.authorization = `Bearer ${process.env.API_KEY}`),
  tlsTerminateUpstreamCA: fs.readFileSync(upstreamCa),
}).listen(Number(port), "127.0.0.1");
