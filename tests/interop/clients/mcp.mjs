// Lists the tools and calls them through the MCP SDK, 1.x or 2.x, and prints the results as JSON.
// It takes one argument: {"url", "key", "version", "mode", "calls"}. Each call is labelled, and has
// {"name", "arguments", "progress", "follows"}. The last names a call whose conversation it joins.

const { url, key, version, mode, calls } = JSON.parse(process.argv[2]);
const { Client, StreamableHTTPClientTransport } =
  version === 1
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
const client = new Client({ name: "test", version: "1" }, mode && { versionNegotiation: { mode } });
client.onerror = (error) => warnings.push(error.message);
const requestInit = { headers: { Authorization: `Bearer ${key}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
await client.connect(transport);

const { tools } = await client.listTools();
const results = {};
for (const [label, call] of Object.entries(calls)) {
  const params = { name: call.name, arguments: call.arguments };
  if (call.follows) {
    params.arguments.conversation_id = results[call.follows].structuredContent.conversation_id;
  }
  const progress = [];
  const options = call.progress ? { onprogress: ({ message }) => progress.push(message) } : {};
  const result = await (version === 1
    ? client.callTool(params, undefined, options)
    : client.callTool(params, options));
  results[label] = { ...result, progress };
}
console.log(JSON.stringify({ revision: transport.protocolVersion, tools, results, warnings }));
await client.close();
