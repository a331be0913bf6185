// With an official TypeScript client, calls one tool on each of several servers and answers its form.
// usage: matrix-client.mjs 1|2 legacy|modern|REVISION '[{"server": [URL | COMMAND, ARG...], "call": {...}}]'
const [major, era, cases] = process.argv.slice(2);

const from = (first, second) =>
  import(major === "1" ? `@modelcontextprotocol/sdk/${first}.js` : `@modelcontextprotocol/${second}`);
const { Client } = await from("client/index", "client");
const { StreamableHTTPClientTransport: Http } = await from("client/streamableHttp", "client");
const { StdioClientTransport: Stdio } = await from("client/stdio", "client/stdio");
const { ElicitRequestSchema = "elicitation/create" } = major === "1" ? await from("types") : {};

/** The client has no setting for the revision that it offers, but speaks the one that it gets. */
function offer(transport, protocolVersion) {
  const agreed = {};
  const [send, set] = [transport.send, transport.setProtocolVersion];
  transport.send = (message, options) => {
    if (message.method === "initialize") Object.assign(message.params, { protocolVersion });
    return send.call(transport, message, options);
  };
  transport.setProtocolVersion = (revision) => {
    agreed.revision = revision;
    set?.call(transport, revision);
  };
  return agreed;
}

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
  const transport = isUrl ? new Http(new URL(command)) : new Stdio({ command, args });
  const agreed = /^\d/.test(era) ? offer(transport, era) : {};
  await client.connect(transport);
  const { tools } = await client.listTools();
  const { content } = await client.callTool(call);
  outcomes.push({
    ...agreed,
    tools: tools.map((tool) => tool.name),
    text: content.map((block) => block.text).join("\n"),
  });
  await client.close();
}
console.log(JSON.stringify(outcomes));
