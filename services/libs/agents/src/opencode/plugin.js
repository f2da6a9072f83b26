// Puts OpenCode under Skillgate. `skillgate init opencode` writes this file anew, and `--undo` removes it.
// OpenCode runs tools unchecked if a plugin fails to load, so nothing is done until a handler runs.

import { spawn } from "node:child_process";

// prettier-ignore
const HOOK = { "script": "exit 2", "seconds": 30 };

/** The prompts that are about the call itself. Those about folders, secrets and loops are OpenCode's safeguards. */
const SPARED = ["bash", "edit", "webfetch", "websearch", "task", "skill"];
/** How many sessions and calls are remembered. The oldest is forgotten first. */
const REMEMBERED = 1000;

/**
 * @typedef {{ decision?: "allow" | "deny", reason?: string }} Answer
 * @typedef {{ tool: string, sessionID: string, callID: string, args?: unknown }} Call
 * @typedef {{ id: string, sessionID: string, permission?: string, patterns?: string[], tool?: { callID: string } }} Properties
 * @typedef {{ permission?: Record<string, string | Record<string, string>> }} Permitted
 * @typedef {{
 *   session: { get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }> },
 *   postSessionIdPermissionsPermissionId(request: object): Promise<unknown>,
 * }} Client
 */

/**
 * Fails unless the hook answers.
 * @param {string} cwd
 * @param {object} event
 * @returns {Promise<Answer>}
 */
async function runHook(cwd, event) {
  const hook = spawn("/bin/sh", ["-c", HOOK.script], { cwd });
  let [answer, complaint] = ["", ""];
  hook.stdout.setEncoding("utf8").on("data", (text) => (answer += text));
  hook.stderr.setEncoding("utf8").on("data", (text) => (complaint += text));
  // A hook that ends at once reads nothing, and its status says why.
  hook.stdin.on("error", () => {}).end(JSON.stringify(event));
  const status = await new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(hook.kill("SIGKILL")), HOOK.seconds * 1000);
    hook.on("error", reject).on("close", (code) => {
      clearTimeout(timer);
      resolve(code);
    });
  });
  if (status !== 0) throw new Error(complaint.trim() || "Skillgate gave no answer, so it blocks this");
  return JSON.parse(answer || "{}");
}

/**
 * @param {Map<string, string>} map
 * @param {string} key
 * @param {string} value
 */
function remember(map, key, value) {
  if (map.set(key, value).size > REMEMBERED) map.delete(map.keys().next().value ?? key);
}

/**
 * Whether the person asks to be prompted for just such calls. That prompt is not ours to answer.
 * @param {Permitted} settings
 * @param {Properties} prompt
 */
function isSingledOut(settings, { permission = "", patterns = [] }) {
  const rules = Object.entries(settings.permission?.[permission] ?? {});
  return rules.some(([pattern, action]) => {
    const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
    const source = escaped.replace(/ \*$/, "*").replaceAll("?", ".").replaceAll("*", ".*");
    return action === "ask" && pattern !== "*" && patterns.some((it) => new RegExp(`^${source}$`, "s").test(it));
  });
}

/** @param {{ client: Client, directory: string }} opencode */
export const Skillgate = async ({ client, directory }) => {
  /** @type {Map<string, string>} The conversation that each session belongs to. */
  const conversations = new Map();
  /** @type {Map<string, string>} The tool of each allowed call, by its session and id. */
  const allowed = new Map();
  /** @type {Map<string, string>} The turn that a typed command has begun, by its session. */
  const begun = new Map();
  /** @type {Permitted & { mcp?: object, agent?: Record<string, Permitted> }} */
  let settings = {};

  /**
   * @param {string} id
   * @returns {Promise<string>}
   */
  async function conversationOf(id) {
    const known = conversations.get(id);
    if (known) return known;
    const { data } = await client.session.get({ path: { id } });
    if (!data) throw new Error("Skillgate cannot tell which conversation this is, so it blocks this");
    const found = data.parentID ? await conversationOf(data.parentID) : id;
    remember(conversations, id, found);
    return found;
  }

  /**
   * Throws for a deny, which is how a plugin stops a call.
   * @param {string} name
   * @param {string} session
   * @param {object} members
   */
  async function send(name, session, members) {
    const conversation = await conversationOf(session);
    const thread = { session_id: conversation, agent_id: conversation === session ? "" : session };
    const answer = await runHook(directory, { hook_event_name: name, cwd: directory, ...thread, ...members });
    if (answer.decision === "deny") throw new Error(answer.reason);
    return answer;
  }

  /**
   * For an event that guards nothing.
   * @param {Parameters<typeof send>} event
   */
  const report = (...event) => send(...event).catch(() => {});

  /**
   * @param {Call} call
   * @param {unknown} input
   */
  const about = ({ tool, callID }, input) => ({
    tool_name: tool,
    tool_use_id: callID,
    tool_input: input,
    // As OpenCode spells them in the names of tools.
    mcp_servers: Object.keys(settings.mcp ?? {}).map((name) => name.replace(/[^\w-]/g, "_")),
  });

  return {
    /** @param {typeof settings} config */
    async config(config) {
      settings = config;
    },
    /** @param {{ command: string, sessionID: string }} typed */
    async "command.execute.before"({ command, sessionID }) {
      const turn = crypto.randomUUID();
      await send("UserPromptExpansion", sessionID, { command_name: command, prompt_id: turn });
      remember(begun, sessionID, turn);
    },
    /** @param {{ sessionID: string }} message */
    async "chat.message"({ sessionID }) {
      if (!begun.delete(sessionID)) await report("UserPromptSubmit", sessionID, { prompt_id: crypto.randomUUID() });
    },
    /**
     * @param {Call} call
     * @param {{ args: unknown }} output
     */
    async "tool.execute.before"(call, { args }) {
      const key = `${call.sessionID} ${call.callID}`;
      // Some models use one id for many calls.
      allowed.delete(key);
      const { decision } = await send("PreToolUse", call.sessionID, about(call, args));
      if (decision === "allow") remember(allowed, key, call.tool);
    },
    /**
     * @param {Call} call
     * @param {{ metadata?: { sessionId?: string } }} [output]
     */
    async "tool.execute.after"(call, output) {
      allowed.delete(`${call.sessionID} ${call.callID}`);
      if (call.tool !== "skill" && call.tool !== "task") return;
      const result = { tool_response: { agentId: output?.metadata?.sessionId } };
      await report("PostToolUse", call.sessionID, { ...about(call, call.args), ...result });
    },
    /** @param {{ event: { type: string, properties: Properties } }} announced */
    async event({ event: { type, properties } }) {
      if (type !== "permission.asked") return;
      // These settings include an agent's front matter and the variables, which the hook cannot see.
      if ([settings, ...Object.values(settings.agent ?? {})].some((it) => isSingledOut(it, properties))) return;
      const { id, sessionID, permission = "", tool } = properties;
      const name = allowed.get(`${sessionID} ${tool?.callID}`);
      // An MCP tool's prompt has the tool's name.
      if (name && (SPARED.includes(permission) || (permission === name && name.includes("_")))) {
        const path = { id: sessionID, permissionID: id };
        await client.postSessionIdPermissionsPermissionId({ path, body: { response: "once" } });
      }
    },
  };
};
