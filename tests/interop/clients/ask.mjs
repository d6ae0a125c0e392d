// Asks once through a client with its default retries, and prints {"text"} or {"error"} as JSON.
// It takes one argument: {"client", "api", "url", "model", "stream", "timeout", "headers"}.

const { client, api, url, model, stream, timeout, headers } = JSON.parse(process.argv[2]);
const settings = { baseURL: url, apiKey: "unused" };
const messages = [{ role: "user", content: "File a ticket" }];

async function askOpenai() {
  const { OpenAI } = await import("openai");
  const openai = new OpenAI({ ...settings, timeout: timeout ?? undefined });
  const reply = await (api === "chat"
    ? openai.chat.completions.create({ model, messages, stream }, { headers })
    : openai.responses.create({ model, input: messages, stream }, { headers }));
  if (!stream) return reply.output_text ?? reply.choices[0].message.content;
  let text = "";
  for await (const event of reply) text += event.delta ?? event.choices?.[0].delta.content ?? "";
  return text;
}

async function askVercel(sdk, provider) {
  const { generateText, streamText } = await import(sdk);
  const { createOpenAI } = await import(provider);
  const abortSignal = timeout ? AbortSignal.timeout(timeout) : undefined;
  const options = { model: createOpenAI(settings)[api](model), messages, headers, abortSignal };
  if (!stream) return (await generateText(options)).text;
  let text = "";
  for await (const part of streamText({ ...options, onError: () => {} }).fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "abort") throw new Error("aborted");
    if (part.type === "text-delta") text += part.text;
  }
  return text;
}

const clients = {
  "openai-js": askOpenai,
  "vercel-5": () => askVercel("ai-5", "openai-provider-2"),
  "vercel-6": () => askVercel("ai", "@ai-sdk/openai"),
};
try {
  console.log(JSON.stringify({ text: await clients[client]() }));
} catch (error) {
  console.log(JSON.stringify({ error: error.message ?? error.error.message }));
}
