// One turn of the official ACP client against a gateway. It approves each request once, and prints what happened.
// Usage: node acp_turn.mjs http|ws URL CWD PROMPT, with the token in TOKEN.

import { client, methods } from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";

const [transport, url, cwd, text] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
const stream =
  transport === "http"
    ? createHttpStream(`${url}/acp`, { headers })
    : createWebSocketStream(`${url.replace("http", "ws")}/acp`, { headers, WebSocket });
const seen = { asked: [], said: "", commands: [] };

await client({ name: "acp-turn" })
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    seen.asked.push(params.toolCall.rawInput);
    const { optionId } = params.options.find(({ kind }) => kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .onNotification(methods.client.session.update, ({ params: { update } }) => {
    if (update.sessionUpdate === "agent_message_chunk") seen.said += update.content.text;
    if (update.sessionUpdate === "available_commands_update") seen.commands = update.availableCommands.map(({ name }) => name);
  })
  .connectWith(stream, async (agent) => {
    await agent.request(methods.agent.initialize, { protocolVersion: 1, clientCapabilities: {} });
    const { sessionId, modes } = await agent.request(methods.agent.session.new, { cwd, mcpServers: [] });
    const { stopReason } = await agent.request(methods.agent.session.prompt, {
      sessionId,
      prompt: [{ type: "text", text }],
    });
    Object.assign(seen, { sessionId, mode: modes.currentModeId, stopReason });
  });

console.log(`result: ${JSON.stringify(seen)}`);
