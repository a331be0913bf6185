// Connects either official TypeScript client to a URL or a command, as one that shows forms.
const info = { name: "official-client", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };

function transport([server, ...args], Http, Stdio) {
  const isUrl = server.startsWith("http://");
  return isUrl ? new Http(new URL(server)) : new Stdio({ command: server, args });
}

async function version1(_era, target, answer) {
  const sdk = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const { Client } = await sdk("client/index");
  const { StreamableHTTPClientTransport } = await sdk("client/streamableHttp");
  const { StdioClientTransport } = await sdk("client/stdio");
  const { ElicitRequestSchema, LATEST_PROTOCOL_VERSION } = await sdk("types");
  const client = new Client(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  await client.connect(transport(target, StreamableHTTPClientTransport, StdioClientTransport));
  // Only its HTTP transport remembers what was agreed.
  const revision = client.transport.protocolVersion ?? LATEST_PROTOCOL_VERSION;
  return { client, revision, call: (params, options) => client.callTool(params, undefined, options) };
}

async function version2(era, target, answer) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const versionNegotiation = { mode: era === "modern" ? "auto" : "legacy" };
  const client = new Client(info, { capabilities, versionNegotiation });
  client.setRequestHandler("elicitation/create", answer);
  await client.connect(transport(target, StreamableHTTPClientTransport, StdioClientTransport));
  const revision = client.getNegotiatedProtocolVersion();
  return { client, revision, call: (params, options) => client.callTool(params, options) };
}

export const connect = (major, ...rest) => (major === "1" ? version1 : version2)(...rest);
