// A small MCP server for tests, in either era or both, over HTTP or stdio. It shares no code with Doorward.
import { createHmac, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const STATELESS = "2026-07-28";
const META = "io.modelcontextprotocol/";
const NEEDS = { "elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots" };
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const serverInfo = { name: "fixture", version: "1" };

export const text = (value) => ({ content: [{ type: "text", text: value }] });
export const failure = (code, message, data) => ({ rpc: { code, message, data } });
const sign = (body) => `${body}.${createHmac("sha256", "fixture").update(body).digest("hex")}`;

/** `tools` and `prompts` map a name to its definition and `run(call)`; `read(uri)` gives contents. */
export class Server {
  sessions = new Map();
  listeners = new Set();
  questions = new Map();

  constructor(offer) {
    Object.assign(this, { eras: ["stateless", "handshake"], prompts: {}, resources: [], templates: [], note() {} }, offer);
  }

  announce(method, params = {}) {
    for (const listener of this.listeners) listener(method, params);
  }

  /** Serves one message. `peer` is the connection: its session, and how to send on it. */
  async receive(message, peer) {
    const { id, method, params = {} } = message;
    this.note({ method, raw: peer.raw, headers: peer.headers });
    if (!method) return this.questions.get(id)?.(message);
    if (method === "notifications/cancelled") return peer.session.running.get(params.requestId)?.abort();
    if (id === undefined) return;
    const controller = peer.controller ?? new AbortController();
    peer.session.running.set(id, controller);
    try {
      const result = await this.answer(message, peer, controller.signal);
      const stamp = peer.stateless && { resultType: "complete", _meta: { [`${META}serverInfo`]: serverInfo } };
      return { jsonrpc: "2.0", id, result: { ...stamp, ...result } };
    } catch (error) {
      if (error.result) return { jsonrpc: "2.0", id, result: error.result };
      return { jsonrpc: "2.0", id, error: error.rpc ?? { code: -32603, message: String(error) } };
    } finally {
      peer.session.running.delete(id);
    }
  }

  async answer({ id, method, params = {} }, peer, signal) {
    const { stateless, session } = peer;
    const notify = (method, params) => peer.send({ jsonrpc: "2.0", method, params });
    const cacheable = (result) => (stateless ? { ...result, ttlMs: 1000, cacheScope: "public" } : result);
    const listed = (all) => Object.entries(all).map(([name, { run, ...rest }]) => ({ name, description: name, ...rest }));
    const run = (all) => {
      if (!Object.hasOwn(all, params.name)) throw failure(-32602, "unknown name");
      return all[params.name].run(this.call(params, peer, signal, notify));
    };
    if (!this.eras.includes(stateless ? "stateless" : "handshake")) throw failure(-32601, "not in this era");
    switch (`${stateless ? "stateless" : "handshake"} ${method}`) {
      case "stateless server/discover":
        return cacheable({ supportedVersions: [STATELESS], capabilities: CAPABILITIES });
      case "stateless subscriptions/listen": {
        const { notifications } = params;
        const tagged = (method, params) => notify(method, { ...params, _meta: { [`${META}subscriptionId`]: id } });
        const listener = (method, params) =>
          (notifications[`${method.split("/")[1]}ListChanged`] || notifications.resourceSubscriptions?.includes(params.uri)) &&
          tagged(method, params);
        tagged("notifications/subscriptions/acknowledged", { notifications });
        this.listeners.add(listener);
        await new Promise((resolve) => signal.addEventListener("abort", resolve));
        this.listeners.delete(listener);
        return {};
      }
      case "handshake initialize":
        session.capabilities = params.capabilities;
        this.listeners.add((method, params) => session.stream?.({ jsonrpc: "2.0", method, params }));
        return { protocolVersion: params.protocolVersion, capabilities: CAPABILITIES, serverInfo };
      case "handshake ping":
      case "handshake logging/setLevel":
      case "handshake resources/subscribe":
      case "handshake resources/unsubscribe":
        return {};
    }
    switch (method) {
      case "tools/list": {
        const tools = listed(this.tools()).map((tool) => ({ inputSchema: { type: "object" }, ...tool }));
        const [start, end] = [Number(params.cursor ?? 0), Number(params.cursor ?? 0) + 400];
        return cacheable({ tools: tools.slice(start, end), nextCursor: end < tools.length ? String(end) : undefined });
      }
      case "tools/call":
        return run(this.tools());
      case "prompts/list":
        return cacheable({ prompts: listed(this.prompts) });
      case "prompts/get":
        return run(this.prompts);
      case "resources/list":
        return cacheable({ resources: this.resources.map((uri) => ({ uri, name: uri, description: uri })) });
      case "resources/templates/list":
        return cacheable({ resourceTemplates: this.templates.map((uriTemplate) => ({ uriTemplate, name: uriTemplate })) });
      case "resources/read": {
        const contents = this.read(params.uri);
        if (!contents) throw failure(stateless ? -32602 : -32002, "no such resource", { uri: params.uri });
        return cacheable({ contents: [{ uri: params.uri, ...contents }] });
      }
      case "completion/complete":
        return { completion: { values: [`${params.ref.name ?? params.ref.uri} ${params.argument.value}`] } };
    }
    throw failure(-32601, "no such method");
  }

  /** What a tool or a prompt is given. */
  call(params, peer, signal, notify) {
    const meta = params._meta ?? {};
    const capabilities = (peer.stateless ? meta[`${META}clientCapabilities`] : peer.session.capabilities) ?? {};
    const state = params.requestState?.split(".")[0];
    if (state && sign(state) !== params.requestState) throw failure(-32602, "the state was altered");
    const given = Object.entries(params.inputResponses ?? {}).filter(([, answer]) => typeof answer === "object");
    const answers = { ...(state && JSON.parse(Buffer.from(state, "base64url"))), ...Object.fromEntries(given) };
    const askNow = (question) =>
      new Promise((resolve, reject) => {
        const id = randomUUID();
        this.questions.set(id, ({ result, error }) => (error ? reject({ result: { ...text(error.message), isError: true } }) : resolve(result)));
        // Many servers ask on the session's own stream, which does not say for which call.
        (peer.session.stream ?? peer.send)({ jsonrpc: "2.0", id, ...question });
      });
    return {
      args: params.arguments ?? {},
      headers: peer.headers,
      capabilities,
      signal,
      progress: (progress) =>
        meta.progressToken !== undefined && notify("notifications/progress", { progressToken: meta.progressToken, progress, total: 100 }),
      log: (data) => (!peer.stateless || meta[`${META}logLevel`]) && notify("notifications/message", { level: "info", data }),
      ask: async (questions) => {
        const open = Object.entries(questions).filter(([key]) => !answers[key]);
        const lacking = open.map(([, { method }]) => NEEDS[method]).find((name) => !capabilities[name]);
        if (lacking) throw failure(-32021, "a capability is missing", { requiredCapabilities: { [lacking]: {} } });
        if (peer.stateless && open.length > 0) {
          const requestState = sign(Buffer.from(JSON.stringify(answers)).toString("base64url"));
          throw { result: { resultType: "input_required", inputRequests: Object.fromEntries(open), requestState } };
        }
        for (const [key, question] of open) answers[key] = await askNow(question);
        return answers;
      },
    };
  }

  stdio() {
    const send = (message) => message && process.stdout.write(`${JSON.stringify(message)}\n`);
    const session = { running: new Map(), stream: send };
    createInterface({ input: process.stdin }).on("line", async (raw) => {
      const message = JSON.parse(raw);
      const stateless = message.params?._meta?.[`${META}protocolVersion`] === STATELESS;
      send(await this.receive(message, { raw, session, send, stateless }));
    });
  }

  /** Resolves to the address. */
  http(port = 0) {
    const server = createServer(async (request, response) => {
      const { headers } = request;
      const end = (status, body) => response.writeHead(status, { "content-type": "application/json" }).end(body && JSON.stringify(body));
      const begin = () => response.headersSent || response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
      const send = (message) => (begin(), response.write(`data: ${JSON.stringify(message)}\n\n`));
      if (headers.origin && !/^http:\/\/(localhost|127\.0\.0\.1)\b/.test(headers.origin)) return end(403);
      let session = this.sessions.get(headers["mcp-session-id"]);
      if (headers["mcp-session-id"] && !session) return end(404);
      if (request.method !== "POST") {
        if (!session) return end(405);
        if (request.method === "DELETE") return this.sessions.delete(headers["mcp-session-id"]), end(200);
        session.stream = send;
        return begin();
      }
      const raw = Buffer.concat(await request.toArray()).toString();
      const message = JSON.parse(raw);
      const stateless = !session && !/^202[45]|^$/.test(headers["mcp-protocol-version"] ?? "");
      const error = stateless && this.objection(message, headers);
      if (error) return end(400, { jsonrpc: "2.0", id: message.id, error: error.rpc });
      if (!stateless && !session && message.method !== "initialize") return end(400);
      session ??= { running: new Map() };
      if (!stateless && message.method === "initialize") {
        response.setHeader("mcp-session-id", randomUUID());
        this.sessions.set(response.getHeader("mcp-session-id"), session);
      }
      const controller = new AbortController();
      if (stateless) response.on("close", () => controller.abort());
      const reply = await this.receive(message, { raw, headers, session, send, stateless, controller });
      if (!reply) return end(202);
      if (response.headersSent) return send(reply), response.end();
      end((stateless && { "-32601": 404, "-32021": 400 }[reply.error?.code]) || 200, reply);
    });
    return new Promise((resolve) => server.listen(port, "127.0.0.1", () => resolve(`http://127.0.0.1:${server.address().port}`)));
  }

  /** What is wrong with a stateless request's `_meta` or headers. */
  objection({ method, params = {} }, headers) {
    const requested = params._meta?.[`${META}protocolVersion`];
    const decoded = (value) => value?.replace(/^=\?base64\?(.*)\?=$/, (_, digits) => Buffer.from(digits, "base64").toString());
    const schema = method === "tools/call" && this.tools()[params.name]?.inputSchema;
    const mirrored = Object.entries(schema?.properties ?? {}).filter(([, property]) => property["x-mcp-header"]);
    const expected = {
      "mcp-protocol-version": requested,
      "mcp-method": method,
      ...(/call|get|read/.test(method) && { "mcp-name": params.name ?? params.uri }),
      ...Object.fromEntries(mirrored.map(([key, it]) => [`mcp-param-${it["x-mcp-header"].toLowerCase()}`, params.arguments?.[key]])),
    };
    if (!requested || !params._meta[`${META}clientCapabilities`]) return failure(-32602, "`_meta` is incomplete");
    if (Object.entries(expected).some(([name, value]) => decoded(headers[name]) !== value?.toString())) return failure(-32020, "a header differs");
    if (requested !== STATELESS) return failure(-32022, "unsupported", { supported: [STATELESS], requested });
  }
}
