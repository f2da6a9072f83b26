// Lets a view work in a live session, or in a new one that lasts for one question.

/** @import { Session } from "./types.js" */
import { get, list, path, post, send } from "./api.js";
import { endOf, shortId } from "./ui/format.js";
import { toast } from "./ui/messages.js";
import { messageOf } from "./ui/states.js";
import { plain } from "./ui/text.js";
import { select } from "./ui/widgets.js";

const OFFERED_SESSIONS = 200;
const PATH_CHARACTERS = 24;

/**
 * Its value is a session's id, or empty for a new session.
 * @param {string | null} chosen
 * @param {AbortSignal} signal
 */
export function sessionPicker(chosen, signal) {
  const picker = select([["", "A new session"]]);
  if (chosen) picker.add(new Option(plain(shortId(chosen)), chosen, false, true));
  const offer = async () => {
    /** @type {{ entries: Session[] }} */
    const { entries } = await list("sessions", { wanted: OFFERED_SESSIONS, signal });
    for (const { sessionId, subject, workspaceCwd } of entries) {
      const label = plain(`${shortId(sessionId)} · ${endOf(workspaceCwd, PATH_CHARACTERS)} · ${subject}`);
      if (sessionId === chosen) picker.options[1].text = label;
      else picker.add(new Option(label, sessionId));
    }
  };
  offer().catch((error) => signal.aborted || toast(["The sessions cannot be listed: ", messageOf(error)], "deny"));
  return picker;
}

/**
 * @template T
 * @param {string} id Empty for a new session.
 * @param {(id: string) => Promise<T>} ask
 */
export async function inSession(id, ask) {
  if (id) return ask(id);
  /** @type {{ workspaceCwd: string | null }} */
  const { workspaceCwd } = await get("capabilities");
  /** @type {Session} */
  const { sessionId } = await post(
    "session",
    workspaceCwd ? { sessionScope: "thread" } : { external: true, cwd: "/workspace" },
  );
  try {
    return await ask(sessionId);
  } finally {
    // If this fails, the session expires as any other does.
    await send("DELETE", path`session/${sessionId}`, { keepalive: true }).catch(() => {});
  }
}
