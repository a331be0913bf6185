// A server on the official TypeScript SDK whose tool asks a question. With `--http` it listens.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  McpServer,
  acceptedContent,
  createMcpHandler,
  inputRequired,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const text = (text) => ({ content: [{ type: "text", text }] });
const order = z.object({
  size: z.enum(["small", "large"]),
  count: z.number().int().min(1).max(9),
  note: z.string().default("none"),
});

function build() {
  const server = new McpServer({ name: "kitchen", version: "1.0.0" });
  const inputSchema = z.object({ dish: z.string() });
  server.registerTool("order", { inputSchema }, async ({ dish }, { mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "details", order);
    if (answer) return text(`${answer.count} ${answer.size} ${dish}, note: ${answer.note}`);
    if (mcpReq.inputResponses?.details) return text(mcpReq.inputResponses.details.action);
    const details = inputRequired.elicit({ message: `How much ${dish}?`, requestedSchema: order });
    return inputRequired({ inputRequests: { details } });
  });
  server.registerTool("pay", { inputSchema: z.object({}) }, async (_, { mcpReq }) => {
    const actions = Object.values(mcpReq.inputResponses ?? {}).map((answer) => answer.action);
    if (actions.length > 0) return text(actions.join(" "));
    const page = inputRequired.elicitUrl({ message: "Pay here", url: "https://pay.example/1" });
    const tip = inputRequired.elicit({ message: "Tip?", requestedSchema: z.object({}) });
    return inputRequired({ inputRequests: { page, "it's $(a) tip": tip } });
  });
  if (process.argv.includes("--changing")) {
    setInterval(() => server.sendToolListChanged(), 100).unref();
  }
  return server;
}

if (process.argv.includes("--http")) {
  const http = createServer(toNodeHandler(createMcpHandler(build))).listen(0, "127.0.0.1", () => {
    console.error(`Listening on http://127.0.0.1:${http.address().port}/mcp`);
  });
} else {
  serveStdio(build);
}
