// An MCP server that speaks only 2026-07-28, which has no `initialize`. The official SDK cannot play this part.
//
// node stateless_toolset.mjs CODE [http]: it refuses older requests with the error CODE. With `http` it prints its URL.
// The tool `grow` adds a tool and tells those who listen. `slip` first ends their subscriptions.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const VERSION = "2026-07-28";
const [code, transport] = process.argv.slice(2);
const tools = ["work", "grow", "slip"];
const cached = { ttlMs: 3_600_000, cacheScope: "private" };
const listeners = [];

const isCurrent = ({ params }) => params?._meta?.["io.modelcontextprotocol/protocolVersion"] === VERSION;
const subscription = (id) => ({ "io.modelcontextprotocol/subscriptionId": id });

function call(name) {
  if (name === "slip") for (const { id, finish } of listeners.splice(0)) finish({ _meta: subscription(id) });
  if (name !== "work") tools.push(`after_${name}`);
  for (const { notify } of listeners) notify("notifications/tools/list_changed");
  return { content: [{ type: "text", text: "done" }] };
}

function serve(request, write, end = () => {}) {
  const { id, method, params } = request;
  const send = (message) => write(JSON.stringify({ jsonrpc: "2.0", ...message }));
  const finish = (result) => (send({ id, result: { resultType: "complete", ...result } }), end());
  const notify = (method, more) => send({ method, params: { ...more, _meta: subscription(id) } });
  if (id === undefined) return end();
  if (!isCurrent(request)) {
    send({ id, error: { code: Number(code), message: "Not a request of this version", data: { supported: [VERSION] } } });
    return end();
  }
  switch (method) {
    case "server/discover":
      return finish({ supportedVersions: [VERSION], capabilities: { tools: { listChanged: true } }, ...cached });
    case "tools/list":
      return finish({ tools: tools.map((name) => ({ name, inputSchema: { type: "object" } })), ...cached });
    case "tools/call":
      return finish(call(params.name));
    case "subscriptions/listen":
      listeners.push({ id, finish, notify });
      return notify("notifications/subscriptions/acknowledged", { notifications: params.notifications });
  }
}

if (transport === "http") {
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== "POST") return response.writeHead(405).end();
    const request = await json(incoming);
    if (request.id === undefined) return response.writeHead(202).end();
    const isStream = request.method === "subscriptions/listen";
    response.writeHead(isCurrent(request) ? 200 : 400, { "content-type": isStream ? "text/event-stream" : "application/json" });
    serve(request, (text) => response.write(isStream ? `data: ${text}\n\n` : text), () => response.end());
  });
  server.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}/mcp`));
} else {
  for await (const line of createInterface({ input: process.stdin })) serve(JSON.parse(line), console.log);
}
