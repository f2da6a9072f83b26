// A stdio MCP server that speaks only 2026-07-28, which has no `initialize`. The official SDK cannot play this part.
import { createInterface } from "node:readline";

const VERSION = "2026-07-28";
const uncached = { ttlMs: 0, cacheScope: "private" };
const results = {
  "server/discover": { supportedVersions: [VERSION], capabilities: { tools: {} }, ...uncached },
  "tools/list": { tools: [{ name: "work", inputSchema: { type: "object" } }], ...uncached },
  "tools/call": { content: [{ type: "text", text: "done" }] },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const isCurrent = params?._meta?.["io.modelcontextprotocol/protocolVersion"] === VERSION;
  const answer = isCurrent
    ? { result: { resultType: "complete", ...results[method] } }
    : { error: { code: -32022, message: "Unsupported protocol version", data: { supported: [VERSION] } } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
