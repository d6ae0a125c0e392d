// An agent that offers HTTP/2 with 10 streams for each connection, and HTTP/1.1. At /together, it
// answers only once the given number of calls are waiting.
// Arguments: the certificate file, the key file and that number.

import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";

const [cert, key] = process.argv.slice(2, 4).map((file) => readFileSync(file));
const options = { cert, key, allowHTTP1: true, settings: { maxConcurrentStreams: 10 } };
const waiting = [];

const server = createSecureServer(options, (request, response) => {
  request.resume();
  waiting.push(response);
  if (request.url !== "/together" || waiting.length === Number(process.argv[4])) {
    for (const held of waiting.splice(0)) held.end("ok");
  }
});
server.listen(0, "127.0.0.1", () => console.log(`listening on port ${server.address().port}`));
