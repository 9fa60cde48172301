// A provider with three models: one that never answers, one with a long answer, and one with a dense one.
const completion = (content, more = "") =>
  Buffer.from(`{"choices":[{"message":{"role":"assistant","content":"${content}"}}]${more}}`);
const answers = {
  long: completion("word ".repeat(20_000_000)),
  dense: completion("", `,"more":[${Array(900_000).fill('{"id":1234}').join()}]`),
};

require("node:http")
  .createServer((request, response) => {
    const answer = answers[request.url.split("/")[1]];
    request.resume().on("end", () => {
      if (answer) response.writeHead(200, { "content-type": "application/json" }).end(answer);
    });
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
