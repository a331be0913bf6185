// Calls `deploy` with an official TypeScript client, and prints what happened as JSON.
// usage: deploy-client.mjs 1|2 legacy|modern SERVICE (URL | COMMAND [ARG...])
const [major, era, service, server, ...args] = process.argv.slice(2);

const info = { name: "deploy-client", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };
const call = { name: "deploy", arguments: { service } };
const [asked, progress] = [[], []];
// Version 2 adds a report of its own for each round, with no total.
const options = { onprogress: (report) => report.total && progress.push(report.progress) };

function answer({ params }) {
  const fields = Object.keys(params.requestedSchema.properties);
  asked.push(fields);
  const content = fields.includes("percent") ? { percent: 25 } : { ok: true, strategy: "canary" };
  return { action: "accept", content };
}

function connect(client, Http, Stdio) {
  const isUrl = server.startsWith("http://");
  return client.connect(isUrl ? new Http(new URL(server)) : new Stdio({ command: server, args }));
}

async function version1() {
  const sdk = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const { Client } = await sdk("client/index");
  const { StreamableHTTPClientTransport } = await sdk("client/streamableHttp");
  const { StdioClientTransport } = await sdk("client/stdio");
  const { ElicitRequestSchema, LATEST_PROTOCOL_VERSION } = await sdk("types");
  const client = new Client(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  await connect(client, StreamableHTTPClientTransport, StdioClientTransport);
  // Only its HTTP transport remembers what was agreed.
  const revision = client.transport.protocolVersion ?? LATEST_PROTOCOL_VERSION;
  return { client, revision, result: await client.callTool(call, undefined, options) };
}

async function version2() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const versionNegotiation = { mode: era === "modern" ? "auto" : "legacy" };
  const client = new Client(info, { capabilities, versionNegotiation });
  client.setRequestHandler("elicitation/create", answer);
  await connect(client, StreamableHTTPClientTransport, StdioClientTransport);
  const revision = client.getNegotiatedProtocolVersion();
  return { client, revision, result: await client.callTool(call, options) };
}

const { client, revision, result } = await (major === "1" ? version1() : version2());
console.log(JSON.stringify({ revision, asked, progress, text: result.content[0].text }));
await client.close();
