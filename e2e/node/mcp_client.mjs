// Runs steps with the official MCP client, and prints their results as JSON: node mcp_client.mjs STEPS
//
// STEPS maps a label to {url, token, call?}. A step without `call` lists the tools' names.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

async function run({ url, token, call }) {
  const client = new Client({ name: "skillgate-e2e", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
    // The client holds a call's result against the output schema that it has listed.
    const { tools } = await client.listTools();
    return call ? await client.callTool(call) : tools.map((tool) => tool.name).sort();
  } catch (error) {
    return { failed: error.code, message: error.message };
  } finally {
    await client.close();
  }
}

const results = {};
for (const [label, step] of Object.entries(JSON.parse(process.argv[2]))) results[label] = await run(step);
console.log(JSON.stringify(results));
