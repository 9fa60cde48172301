// The official TypeScript client, given only the tool door's address and a client id.
const assert = require("node:assert/strict");
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

const REDIRECT = "http://127.0.0.1/assistant";
const kept = {};
const authProvider = {
  redirectUrl: REDIRECT,
  clientMetadata: { redirect_uris: [REDIRECT] },
  clientInformation: () => ({ client_id: "assistant" }),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (url) => void (kept.authorization = url),
};

// Follows redirects as a browser would, and stops short of the way back.
async function browse(url, cookies = []) {
  if (url.href.startsWith(REDIRECT)) return url;
  const { headers } = await fetch(url, { redirect: "manual", headers: { cookie: cookies.join("; ") } });
  const added = headers.getSetCookie().map((line) => line.split(";")[0]);
  return browse(new URL(headers.get("location"), url), [...added, ...cookies]);
}

async function main() {
  const transport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
  const client = new Client({ name: "assistant", version: "1" });
  const first = transport();
  await assert.rejects(client.connect(first));
  await first.finishAuth((await browse(kept.authorization)).searchParams);
  await client.connect(transport());
  console.log((await client.callTool({ name: "crm__whoami", arguments: {} })).content[0].text);
  await client.close();
}

main();
