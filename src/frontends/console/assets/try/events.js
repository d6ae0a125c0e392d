// Reads the server-sent events of a POST, which `EventSource` cannot make.

import { Problem, parseJson, send } from "../api.js";

/**
 * @param {object} request The body of `POST /route`.
 * @param {AbortSignal} signal Hangs up, which cancels the calls.
 * @returns {AsyncGenerator<{name: string, data: any}>} Ends with `done` or `error`.
 */
export async function* routeEvents(request, signal) {
  const response = await send("POST", "route", { body: { ...request, stream: true }, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    signal.throwIfAborted();
    if (done)
      throw new Problem({ status: 0, detail: "the connection broke before the reply ended" });
    unfinished += value;
    // An output of megabytes comes in many pieces, and need not be searched again for each.
    if (!value.includes("\n")) continue;
    const frames = unfinished.split("\n\n");
    unfinished = frames.pop();
    for (const frame of frames) {
      const [, name, data] = frame.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (name) yield { name, data: parseJson(data) };
      if (name === "done" || name === "error") return;
    }
  }
}
