// Preloaded into a server that would listen on a fixed port of every interface:
// moves it to a free port on loopback, and says which.
import { type AddressInfo, Server } from "node:net";

const listen: (this: Server, port: number, host: string, ready: () => void) => Server =
  Server.prototype.listen;

Server.prototype.listen = function (this: Server): Server {
  return listen.call(this, 0, "127.0.0.1", () => {
    console.error(`listening on http://127.0.0.1:${(this.address() as AddressInfo).port}`);
  });
};
