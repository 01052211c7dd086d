/** Addresses, as clients dial them. */

import { isIP, isIPv4 } from "node:net";
import { InvalidInput } from "./errors.js";

export interface Address {
  /** In gRPC's own notation. */
  target: string;
  tls: boolean;
  isLocal: boolean;
  /** The host, if it is an IP address. */
  ip?: string;
}

/** Takes HOST:PORT, tls://HOST:PORT or unix:PATH. */
export function parseAddress(text: string): Address {
  if (/^unix:./.test(text)) return { target: text, tls: false, isLocal: true };
  const [, scheme, host, port] = /^(?:(tls|grpc):\/\/)?([^/]+):(\d+)$/.exec(text) ?? [];
  if (!(Number(port) <= 65535)) {
    throw new InvalidInput(`'${text}' is not an address; write HOST:PORT, as in 127.0.0.1:50051, or unix:PATH`);
  }
  const isLocal = host === "localhost" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
  const bare = host.replace(/^\[|\]$/g, "");
  return { target: `${host}:${port}`, tls: scheme === "tls", isLocal, ip: isIP(bare) ? bare : undefined };
}
