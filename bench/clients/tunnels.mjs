// Load through a proxy's tunnels, which wrk cannot make. Every answer is checked.
// Its one argument is JSON: {proxy?, host, ca, expect, connections, seconds}. It prints {answered, rate}.

import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import tls from "node:tls";

const { proxy, host, ca, expect, connections, seconds } = JSON.parse(process.argv[2]);
const secureContext = tls.createSecureContext({ ca: fs.readFileSync(ca) });
const request = `GET /v1/orders/7 HTTP/1.1\r\nHost: ${host}\r\nAuthorization: Bearer ${process.env.SENT_KEY}\r\n\r\n`;

async function connect() {
  const through = new URL(proxy ?? `https://${host}`);
  const socket = net.connect({ port: through.port, host: "127.0.0.1", noDelay: true });
  if (proxy) {
    const login = btoa(`${through.username}:${through.password}`);
    socket.write(`CONNECT ${host} HTTP/1.1\r\nHost: ${host}\r\nProxy-Authorization: Basic ${login}\r\n\r\n`);
    const [answer] = await once(socket, "data");
    if (!answer.includes(" 200")) throw new Error(`the tunnel was refused: ${answer}`);
  }
  const secure = tls.connect({ socket, secureContext, servername: host.split(":")[0] });
  await once(secure, "secureConnect");
  return secure;
}

let [answered, running] = [0, true];

// Sends one request after another. Where the proxy closes the connection, a new one is made.
function converse(socket) {
  let text = "";
  socket.on("error", () => {}).on("close", async () => running && converse(await connect()));
  socket.setEncoding("latin1").on("data", (piece) => {
    text += piece;
    if (text.length >= 12 && !text.startsWith("HTTP/1.1 200")) throw new Error(`an unexpected answer: ${text}`);
    if (!text.includes(expect) || (/transfer-encoding/i.test(text) && !text.endsWith("0\r\n\r\n"))) return;
    answered += 1;
    if (/connection: close/i.test(text)) socket.destroy();
    else socket.write(request);
    text = "";
  });
  socket.write(request);
}

const sockets = await Promise.all(Array.from({ length: connections }, connect));
const started = performance.now();
sockets.forEach(converse);
setTimeout(() => {
  running = false;
  console.log(JSON.stringify({ answered, rate: (answered * 1000) / (performance.now() - started) }));
  process.exit();
}, seconds * 1000);
