// An ACP agent that does what its prompt says, for what real agents will not do on demand. It has no tools.
// Each line of the prompt that starts with a key of `steps` is a step, and what a step returns is said as one line.

import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";

import { agent, methods, ndJsonStream } from "@agentclientprotocol/sdk";

const OPTIONS = [
  { optionId: "always", kind: "allow_always", name: "Always" },
  { optionId: "allowed", kind: "allow_once", name: "Allow" },
  { optionId: "never", kind: "reject_always", name: "Never" },
  { optionId: "refused", kind: "reject_once", name: "Reject" },
];
const anyParams = { parse: (params) => params };
const seen = { notes: [], modeChanges: 0 };
let cancellation = new AbortController();

const update = ({ client, params }, update) =>
  client.notify(methods.client.session.update, { sessionId: params.sessionId, update });
const say = (turn, text) => update(turn, { sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

function nameAndJson(text) {
  const space = text.indexOf(" ");
  return [text.slice(0, space), JSON.parse(text.slice(space))];
}

async function request({ client, params }, text) {
  const [method, fields] = nameAndJson(text);
  const answer = await client.request(method, { sessionId: params.sessionId, ...fields }).then(
    (result) => ({ result }),
    ({ code, message }) => ({ error: { code, message } }),
  );
  return JSON.stringify(answer);
}

async function ask({ client, params }, toolCall) {
  const question = { sessionId: params.sessionId, toolCall, options: OPTIONS };
  const { outcome } = await client.request(methods.client.session.requestPermission, question);
  return outcome.optionId ?? outcome.outcome;
}

async function call(turn, text, { finish }) {
  const [name, rawInput] = nameAndJson(text);
  const toolCallId = randomUUID();
  const toolCall = { toolCallId, title: name, kind: "other", rawInput, _meta: { toolName: name } };
  await update(turn, { sessionUpdate: "tool_call", status: "pending", ...toolCall });
  const answer = await ask(turn, toolCall);
  const statuses = answer !== "allowed" ? ["failed"] : finish ? ["in_progress", "completed"] : ["in_progress"];
  for (const status of statuses) await update(turn, { sessionUpdate: "tool_call_update", toolCallId, status });
  return answer;
}

async function useDoor(_, text) {
  const [name, input] = nameAndJson(text);
  const { url, headers } = seen.session.mcpServers.at(-1);
  const response = await fetch(url, {
    method: "POST",
    headers: {
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      ...Object.fromEntries(headers.map(({ name, value }) => [name, value])),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: randomUUID(), method: "tools/call", params: { name, arguments: input } }),
  });
  const { result } = JSON.parse((await response.text()).match(/(?<=^data:).+/gm).at(-1));
  return JSON.stringify({ [result.isError ? "error" : "result"]: result.content[0].text });
}

const steps = {
  // CALL tool {input}: asks for permission, and says `allowed`, `refused` or `cancelled`.
  CALL: (turn, text) => call(turn, text, { finish: true }),
  // BEGIN tool {input}: the same, but the call stays in progress.
  BEGIN: (turn, text) => call(turn, text, { finish: false }),
  // ASK {toolCall}: a bare permission request.
  ASK: (turn, text) => ask(turn, JSON.parse(text)),
  // REQUEST method {params}: says {"result":…} or {"error":…}.
  REQUEST: request,
  // DOOR tool {input}: calls the MCP door with no request, and says {"result":text} or {"error":text}.
  DOOR: useDoor,
  NOTIFY: ({ client, params }, text) => {
    const [method, fields] = nameAndJson(text);
    return client.notify(method, { sessionId: params.sessionId, ...fields });
  },
  UPDATE: (turn, text) => update(turn, JSON.parse(text)),
  // SHELL command: runs it with no request, and says its output.
  SHELL: (_, command) => execSync(command, { encoding: "utf8" }),
  SAY: (_, text) => text,
  // Says, as JSON, all that this process has been given.
  REPORT: ({ params }) =>
    JSON.stringify({ pid: process.pid, parent: process.ppid, env: process.env, prompt: params, ...seen }),
  RAW: (_, text) => void process.stdout.write(`${text}\n`),
  FLOOD: (_, bytes) => void process.stdout.write("x".repeat(Number(bytes))),
  // WAIT lasts until the turn is cancelled, and HANG for ever.
  WAIT: async () => void (cancellation.signal.aborted || (await once(cancellation.signal, "abort"))),
  HANG: () => new Promise(() => {}),
  EXIT: (_, code) => process.exit(Number(code)),
};

async function prompt(turn) {
  cancellation = new AbortController();
  for (const line of turn.params.prompt.flatMap((block) => block.text?.split("\n") ?? [])) {
    const [, word, rest] = /^(\S*) ?(.*)$/s.exec(line);
    const said = Object.hasOwn(steps, word) ? await steps[word](turn, rest) : undefined;
    if (said !== undefined) await say(turn, `${said}\n`);
    if (cancellation.signal.aborted) return { stopReason: "cancelled" };
  }
  return { stopReason: "end_turn" };
}

agent({ name: "scripted" })
  .onRequest(methods.agent.initialize, ({ params }) => {
    seen.initialize = params;
    // Its arguments name what it takes in a prompt, such as `image`.
    const promptCapabilities = Object.fromEntries(process.argv.slice(2).map((name) => [name, true]));
    const agentCapabilities = { loadSession: true, mcpCapabilities: { http: true }, promptCapabilities };
    return { protocolVersion: 1, agentCapabilities };
  })
  .onRequest(methods.agent.session.new, ({ params }) => {
    seen.session = params;
    return { sessionId: `scripted-${randomUUID()}` };
  })
  .onRequest(methods.agent.session.load, async (loading) => {
    seen.session = loading.params;
    await say(loading, "replayed history\n");
    return {};
  })
  .onRequest(methods.agent.session.setMode, ({ params }) => {
    seen.mode = params.modeId;
    seen.modeChanges += 1;
    return {};
  })
  .onRequest(methods.agent.session.prompt, prompt)
  .onNotification(methods.agent.session.cancel, () => cancellation.abort())
  .onRequest("_scripted/echo", anyParams, ({ params }) => ({ echoed: params }))
  .onNotification("_scripted/note", anyParams, ({ params }) => void seen.notes.push(params))
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
