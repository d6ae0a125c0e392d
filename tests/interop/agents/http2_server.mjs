// An agent that speaks only HTTP/2. It replies with the request's body, its connection's number, and
// how many requests it has read. /refuse and /goaway turn down a connection's fourth request without
// reading it, and /reset fails after reading.
// Arguments: the certificate file and the key file.

import { readFileSync } from "node:fs";
import { constants, createSecureServer } from "node:http2";
import { text } from "node:stream/consumers";

const [cert, key] = process.argv.slice(2).map((file) => readFileSync(file));
const server = createSecureServer({ cert, key });
let connections = 0;
let read = 0;

server.on("session", (session) => {
  const connection = ++connections;
  let streams = 0;
  session.on("error", () => {});
  session.on("stream", async (stream, headers) => {
    stream.on("error", () => {});
    const path = headers[":path"];
    streams += 1;
    if (path === "/refuse" && streams === 4) return stream.close(constants.NGHTTP2_REFUSED_STREAM);
    if (path === "/goaway" && streams === 4) {
      return session.goaway(constants.NGHTTP2_NO_ERROR, stream.id - 2);
    }
    const body = JSON.parse(await text(stream));
    read += 1;
    if (path === "/reset") return stream.close(constants.NGHTTP2_INTERNAL_ERROR);
    stream.respond({ "content-type": "application/json" });
    stream.end(JSON.stringify({ ...body, connection, read }));
  });
});
server.listen(0, "127.0.0.1", () => console.log(`listening on port ${server.address().port}`));
