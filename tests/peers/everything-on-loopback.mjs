// Runs the reference server on a free loopback port, which it has no setting for.
// The argument is its transport: `sse` or `streamableHttp`.
import { Server } from "node:net";

const transport = process.argv[2];
console.log = () => {};
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    const path = transport === "sse" ? "sse" : "mcp";
    console.error(`Listening on http://127.0.0.1:${this.address().port}/${path}`);
  });
};
await import(`@modelcontextprotocol/server-everything/dist/transports/${transport}.js`);
