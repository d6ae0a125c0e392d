// Holds a chat through the Vercel AI SDK with its default settings, and prints the answers as JSON.
// It takes one argument: {"version", "model", "turns", "stream", "tools"}.

import { z } from "zod";

const { version, model, turns, stream, tools } = JSON.parse(process.argv[2]);
const { openai } = await import(version === 5 ? "openai-provider-2" : "@ai-sdk/openai");
const { generateText, stepCountIs, streamText, tool } = await import(version === 5 ? "ai-5" : "ai");
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `rain in ${city}`,
});
const withTools = tools ? { tools: { weather }, stopWhen: stepCountIs(3) } : {};

async function answer(messages) {
  const options = { model: openai(model), messages, ...withTools };
  if (!stream) return generateText(options);
  const result = streamText({ ...options, onError: () => {} });
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
  }
  return { text: await result.text, response: await result.response };
}

const messages = [];
const answers = [];
try {
  for (const content of turns) {
    messages.push({ role: "user", content });
    const { text, response } = await answer(messages);
    messages.push(...response.messages);
    answers.push(text);
  }
} catch (error) {
  answers.push({ error: error.message });
}
console.log(JSON.stringify(answers));
