// The server behind the door in tests: mock.mjs NAME ERAS [PORT]. Without a port it speaks over stdio.
// It notes what it receives in NAME.journal, and takes further tools from NAME.tools.json.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { Server, failure, text } from "./server.mjs";

const [name, eras, port] = process.argv.slice(2);
const note = (entry) => appendFileSync(`${name}.journal`, `${JSON.stringify({ pid: process.pid, ...entry })}\n`);
const question = (message) => ({ method: "elicitation/create", params: { message, requestedSchema: { type: "object", properties: {} } } });
const echo = ({ args }) => text(`${name} ${JSON.stringify(args)}`);
const fixed = {
  send_email: { run: echo, inputSchema: { type: "object", properties: { to: { type: "string", "x-mcp-header": "To" } } }, "x-unknown": [1] },
  hidden: { run: echo },
  pay: { run: echo },
  give: { run: ({ args }) => args },
  whoami: { run: ({ headers }) => (console.error(process.env), text(JSON.stringify({ env: process.env, headers }))) },
  fail: { run: ({ args, headers }) => Promise.reject(failure(-32603, `${args.say} ${headers?.authorization}`)) },
  ask: {
    async run({ args, ask, progress }) {
      const { first } = await ask({ first: question(args.say) });
      const { second } = await ask({ second: question(`${args.say} again`) });
      progress(1);
      return text(`${args.say} ${first.content.word} ${second.content.word}`);
    },
  },
  slow: {
    async run({ args, progress, signal }) {
      progress(args.progress ?? 1);
      const cancelled = await new Promise((resolve) => {
        setTimeout(resolve, args.ms ?? 60_000, false);
        signal.addEventListener("abort", () => resolve(true));
      });
      if (cancelled) note({ method: "aborted" });
      return text("done");
    },
  },
  announce: { run: ({ args }) => (server.announce(`notifications/${args.what}`, { uri: args.uri }), text("announced")) },
  crash: { run: () => process.exit(1) },
  breed: { run: () => text(String(spawn("sh", ["-c", "trap '' TERM; exec sleep 120"], { stdio: "inherit" }).pid)) },
};
const further = () => (existsSync(`${name}.tools.json`) ? JSON.parse(readFileSync(`${name}.tools.json`)) : {});
const server = new Server({
  eras: eras.split("+"),
  note,
  tools: () => ({ ...fixed, ...Object.fromEntries(Object.entries(further()).map(([tool, it]) => [tool, { run: echo, ...it }])) }),
  prompts: Object.fromEntries(["greet", "hidden"].map((prompt) => [prompt, { run: (call) => ({ messages: [{ role: "user", content: echo(call).content[0] }] }) }])),
  resources: [`${name}://open/a`, `${name}://closed/b`],
  templates: [`${name}://open/{id}`],
  read: (uri) => uri.startsWith(`${name}://`) && { text: `${name} has project-nightjar` },
});
if (port === undefined) server.stdio();
else console.error(JSON.stringify({ message: "listening", url: await server.http(Number(port)) }));
