// A client of the REST API, which plays the agents that the console's viewer answers.
import assert from "node:assert/strict";
import { once } from "node:events";

export const bash = (command) => ({ tool: "Bash", input: { command } });

/** Has the test that started this scenario do something to the gateway's processes. */
export async function please(wish) {
  console.log(`please: ${wish}`);
  await once(process.stdin, "data");
}

export function client(url, token) {
  async function call(method, path, body) {
    const response = await fetch(url + path, {
      method,
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  const session = (id) => ({
    id,
    call: (method, path, body) => call(method, `/session/${id}${path}`, body),
    check: (body) => call("POST", `/session/${id}/check`, body),
    rules: async () => (await call("GET", `/session/${id}/grants`)).grants.map(({ rule }) => rule),
    invoke: (name) => call("POST", `/session/${id}/skills/invoke`, { name, by: "user" }),
    /** Returns once the request is open. `answer` is the check's, or undefined if the gateway went away first. */
    async ask(body) {
      const toolCallId = crypto.randomUUID();
      const answer = this.check({ ...body, toolCallId, wait: true }).catch(() => {});
      const find = async () =>
        (await call("GET", "/approvals")).approvals.find(({ toolCall }) => toolCall.toolCallId === toolCallId);
      for (const deadline = Date.now() + 30_000; Date.now() < deadline;) {
        const request = await find();
        if (request) return { answer, id: request.requestId };
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
      assert.fail(`no request for ${JSON.stringify(body)}`);
    },
  });

  const open = async (settings) =>
    session((await call("POST", "/session", { external: true, cwd: "/srv/shop", ...settings })).sessionId);
  const cancel = ({ id }) => call("POST", `/permission/${id}`, { outcome: { outcome: "cancelled" } });
  const waiting = async () => (await call("GET", "/approvals")).approvals.map(({ requestId }) => requestId);
  return { call, open, session, cancel, waiting };
}

export function skill(name, frontMatter, folder = name) {
  return {
    path: `.claude/skills/${folder}/SKILL.md`,
    content: `---\nname: ${JSON.stringify(name)}\n${frontMatter}\n---\nDo the work.\n`,
  };
}
