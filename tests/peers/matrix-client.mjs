// With an official TypeScript client, calls one tool on each of several servers and answers its form.
// usage: matrix-client.mjs 1|2 legacy|modern '[{"server": [URL | COMMAND, ARG...], "call": {...}}]'
const [major, era, cases] = process.argv.slice(2);

const from = (first, second) =>
  import(major === "1" ? `@modelcontextprotocol/sdk/${first}.js` : `@modelcontextprotocol/${second}`);
const { Client } = await from("client/index", "client");
const { StreamableHTTPClientTransport: Http } = await from("client/streamableHttp", "client");
const { StdioClientTransport: Stdio } = await from("client/stdio", "client/stdio");
const { ElicitRequestSchema = "elicitation/create" } = major === "1" ? await from("types") : {};

const outcomes = [];
for (const { server, call } of JSON.parse(cases)) {
  const [command, ...args] = server;
  const versionNegotiation = { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" };
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation };
  const client = new Client({ name: "matrix", version: "1.0.0" }, options);
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    const isOrder = "size" in params.requestedSchema.properties;
    return { action: "accept", content: isOrder ? { size: "large", count: 2 } : { name: "Ada" } };
  });
  const isUrl = command.startsWith("http://");
  await client.connect(isUrl ? new Http(new URL(command)) : new Stdio({ command, args }));
  const { tools } = await client.listTools();
  const { content } = await client.callTool(call);
  outcomes.push({
    tools: tools.map((tool) => tool.name),
    text: content.map((block) => block.text).join("\n"),
  });
  await client.close();
}
console.log(JSON.stringify(outcomes));
