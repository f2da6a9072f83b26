// Approves a call that was refused because its agent cannot ask.

/** @import { Entry } from "../types.js" */
import { path, send } from "../api.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/messages.js";
import { deed } from "../ui/states.js";

/**
 * Nothing for any other record. Only the gateway knows whether the call still waits.
 * @param {Entry} entry
 */
export function approval({ decision, door, reason, sessionId, decisionId }) {
  if (decision !== "deny" || door !== "hooks" || !reason.endsWith(" cannot ask")) return null;
  const approve = async () => {
    await send("POST", path`session/${sessionId ?? ""}/refusals/${decisionId ?? ""}/approve`);
    toast("Allowed once. Tell the agent to try again.");
  };
  return h("p", {}, deed("Allow once", approve));
}
