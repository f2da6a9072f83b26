// An MCP server whose troubles a test can arrange: node toolset.mjs FOLDER NAME [--http] [TOOL...]
//
// It adds a line to FOLDER/NAME.starts for each start, and to FOLDER/NAME.calls for each call. It fails to start while
// FOLDER/NAME.broken exists, and waits while FOLDER/NAME.held does. Tools named get_* declare readOnlyHint.
import { execSync } from "node:child_process";
import { appendFileSync, existsSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const [folder, name, ...rest] = process.argv.slice(2);
const tools = rest.filter((word) => word !== "--http");
const file = (kind) => `${folder}/${name}.${kind}`;

appendFileSync(file("starts"), `${process.pid}\n`);
if (existsSync(file("broken"))) process.exit(3);
while (existsSync(file("held"))) await sleep(20);

const { Server } = await import("@modelcontextprotocol/sdk/server/index.js");
const { CallToolRequestSchema, ListToolsRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");

const behaviours = {
  crash: () => process.exit(1),
  hang: ({ signal }) =>
    new Promise(() => signal.addEventListener("abort", () => appendFileSync(file("calls"), "cancelled\n"))),
  huge: () => "x".repeat(17 << 20),
  // Unlike console.error, this blocks on a full pipe.
  noisy: () => {
    const noise = Buffer.alloc(1 << 20, "x");
    for (let written = 0; written < noise.length; ) {
      try {
        written += writeSync(2, noise, written);
      } catch (error) {
        if (error.code !== "EAGAIN") throw error;
      }
    }
    return "said";
  },
  grow: async ({ sendNotification }) => {
    tools.push("grown");
    await sendNotification({ method: "notifications/tools/list_changed" });
    return "grew";
  },
  shell: (_, { command }) => execSync(command, { encoding: "utf8" }),
  whereabouts: () => JSON.stringify({ cwd: process.cwd(), env: process.env }),
  blurt: ({ requestInfo }) => {
    throw new Error(`no use for ${requestInfo.headers.authorization} or ${requestInfo.url}`);
  },
};

function makeServer() {
  const server = new Server({ name, version: "1" }, { capabilities: { tools: { listChanged: true } } });
  // Two tools a page, so that every test reads a list in pages.
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const from = Number(params?.cursor ?? 0);
    const page = tools.slice(from, from + 2).map((tool) => ({
      name: tool,
      description: `${tool} of ${name}`,
      inputSchema: { type: "object" },
      ...(tool.startsWith("get_") && { annotations: { readOnlyHint: true } }),
    }));
    return { tools: page, ...(from + 2 < tools.length && { nextCursor: String(from + 2) }) };
  });
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, extra) => {
    appendFileSync(file("calls"), `${params.name}\n`);
    const text = (await behaviours[params.name]?.(extra, params.arguments)) ?? `${name} ran ${params.name}`;
    return { content: [{ type: "text", text }], structuredContent: { pid: process.pid, input: params.arguments } };
  });
  return server;
}

async function serveHttp() {
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  const http = createServer(async (request, response) => {
    if (existsSync(file("broken"))) {
      sessions.clear();
      return request.socket.destroy();
    }
    if (request.headers.authorization !== "Bearer header-secret") {
      return response.writeHead(401, { "www-authenticate": "Bearer" }).end();
    }
    if (request.url === "/moved") return response.writeHead(307, { location: "/mcp" }).end();
    if (request.url === "/away") {
      return response.writeHead(307, { location: `http://localhost:${http.address().port}/mcp` }).end();
    }
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return response.writeHead(400).end();
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => sessions.set(id, transport),
        onsessionclosed: () => appendFileSync(file("calls"), "closed\n"),
      });
    if (!id) await makeServer().connect(transport);
    await transport.handleRequest(request, response);
  });
  http.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${http.address().port}`));
}

if (rest.includes("--http")) {
  await serveHttp();
} else {
  const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
  await makeServer().connect(new StdioServerTransport());
  // Like many real servers, it does not end with its input.
  setInterval(() => {}, 60_000);
}
