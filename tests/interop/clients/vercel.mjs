// Holds a chat through the Vercel AI SDK with its default settings, and prints the answers as JSON.
// It takes one argument: {"model", "turns", "stream", "tools", "maxRetries"}.

import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { model, turns, stream, tools, maxRetries } = JSON.parse(process.argv[2]);
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `rain in ${city}`,
});
const withTools = tools ? { tools: { weather }, stopWhen: stepCountIs(3) } : {};

async function answer(messages) {
  const options = { model: openai(model), messages, maxRetries, ...withTools };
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
