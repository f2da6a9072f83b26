"""What an agent's harness asks of Skillgate. It prints the decisions and runs nothing.

Start `skillgate serve` in this folder, then run `python3 harness.py`.
"""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("SKILLGATE_URL", "http://127.0.0.1:4170")
TOKEN = os.environ.get("SKILLGATE_TOKEN", "")


def send(method: str, path: str, body: object = None, token: str = TOKEN) -> Any:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(URL + path, data, headers, method=method), timeout=30) as reply:
            return json.loads(reply.read() or "null")
    except HTTPError as refusal:
        raise SystemExit(f"{method} {path}: {json.load(refusal)['error']}") from None


def may_run(session: str, command: str, token: str = TOKEN) -> bool:
    """Only an allow lets a call run. With `"wait": True`, an ask would go to a person."""
    call = {"tool": "Bash", "input": {"command": command}}
    verdict = send("POST", f"/session/{session}/check", call, token)
    print(f"{verdict['decision']:5} {command}: {verdict['reason']}")
    return bool(verdict["decision"] == "allow")


def invoke(session: str, skill: str) -> Any:
    """The answer's `instructions` are for the model."""
    return send("POST", f"/session/{session}/skills/invoke", {"name": skill, "by": "user"})


session = send("POST", "/session", {"sessionScope": "thread"})["sessionId"]
try:
    may_run(session, "touch notes.txt")
    invoke(session, "grant-touch")  # Its tools become grants, which never lift a deny rule.
    may_run(session, "touch notes.txt")
    may_run(session, "touch server.key")

    fork = invoke(session, "history")  # Its tools become a ceiling on a child session.
    child, child_token = fork["childSessionId"], fork["childToken"]
    may_run(child, "git log --oneline", child_token)
    may_run(child, "touch notes.txt", child_token)
    send("DELETE", f"/session/{child}")

    may_run(session, "touch notes.txt")
finally:
    send("DELETE", f"/session/{session}")
