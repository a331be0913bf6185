// Keeps supergateway, which has no setting for its host, on loopback.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, listening) {
  return listen.call(this, port, "127.0.0.1", listening);
};
