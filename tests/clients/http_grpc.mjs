// A gRPC call that streams in both directions: its second message waits for the first one's echo.

import { once } from "node:events";
import http2 from "node:http2";

const session = http2.connect("https://api.example");
const call = session.request({ ":method": "POST", ":path": "/Chat/Talk", "content-type": "application/grpc", te: "trailers" });
const trailers = once(call, "trailers");
for (const text of ["says m", "bye"]) {
  call.write(Buffer.concat([Buffer.from([0, 0, 0, 0, text.length]), Buffer.from(text)]));
  console.log((await once(call, "data"))[0].subarray(5).toString());
}
call.end();
console.log(JSON.stringify((await trailers)[0]));
session.close();
