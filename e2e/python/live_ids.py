"""Hooks that take schemathesis past 404 and 400: most generated requests get the ids of things that exist, and some get
values that no schema could lead it to."""

import itertools
import os
import threading
import time
from collections import defaultdict
from urllib.parse import quote

import requests
import schemathesis

URL = os.environ["SKILLGATE_URL"]
INITIALIZE = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": 1}}

# By the end of the path: members to lay over a generated body, in turn.
MEANINGFUL = {
    "/{request}": itertools.repeat({"outcome": {"outcome": "selected", "optionId": "proceed_once"}}),
    "/invoke": itertools.cycle({"name": name} for name in ["grant-touch", "history"]),
    "/grants": itertools.repeat({"rules": ["Bash(make *)"]}),
    "/check": itertools.cycle({"tool": tool} for tool in ["Bash", "Read", "Edit", "WebFetch"]),
    "/{agent}": itertools.cycle({"hook_event_name": name, "cwd": "/ws"} for name in ["PreToolUse", "SubagentStart"]),
}
# The same for JSON-RPC: a method, and the parameters that it cannot do without.
CALLS = {
    "/mcp": itertools.cycle([("tools/list", {}), ("tools/call", {"name": "run_skill"}), ("ping", {})]),
    "/acp": itertools.cycle([("initialize", {"protocolVersion": 1}), ("session/new", {}), ("session/load", {})]),
}

http = requests.Session()
http.headers["Authorization"] = f"Bearer {os.environ['SKILLGATE_TOKEN']}"
turns = defaultdict(itertools.count)


def send(method, path, body=None):
    reply = http.request(method, URL + path, json=body, timeout=60)
    reply.raise_for_status()
    return reply


def delete_soon(path, headers):
    """A stream ends with its session or connection."""
    threading.Timer(0.1, requests.delete, [URL + path], {"headers": {**http.headers, **headers}}).start()


def open_request(session):
    """The id of a request for approval, unless it times out before it is seen."""
    call = {"url": f"{URL}{session}/check", "json": {"tool": "WebSearch", "wait": True}, "headers": http.headers}
    waiting = threading.Thread(target=requests.post, kwargs=call, daemon=True)
    waiting.start()
    while waiting.is_alive():
        for request in send("GET", f"{session}/status").json()["pendingInteractions"]:
            return request["requestId"]
        time.sleep(0.002)
    return "too-late"


def give_a_session(case, external):
    opened = send("POST", "/session", {"external": external}).json()
    session = f"/session/{opened['sessionId']}"
    live = {
        "id": lambda: opened["sessionId"],
        "cwd": lambda: quote(opened["workspaceCwd"], safe=""),
        "grant": lambda: send("POST", f"{session}/grants", {"rules": ["Read"]}).json()["grants"][0]["id"],
        "request": lambda: open_request(session),
    }
    case.path_parameters.update({name: live[name]() for name in case.path_parameters.keys() & live.keys()})
    if "X-Qwen-Client-Id" in case.headers:
        case.headers["X-Qwen-Client-Id"] = opened["clientId"]
    if case.operation.path.endswith("/events"):
        delete_soon(session, {})


def give_a_connection(case):
    connection = {"Acp-Connection-Id": send("POST", "/acp", INITIALIZE).headers["Acp-Connection-Id"]}
    case.headers.update(connection)
    if case.method == "GET":
        delete_soon("/acp", connection)


def meaningful(body, ending):
    if ending in CALLS:
        method, needed = next(CALLS[ending])
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": body | needed | {"arguments": body}}
    return body | next(MEANINGFUL[ending]) if ending in MEANINGFUL else body


@schemathesis.hook
def before_call(context, case, kwargs):
    path, turn = case.operation.path, next(turns[case.operation.label])
    # Left alone, schemathesis may name a session from an earlier answer, whose stream would never end.
    is_stream = case.method == "GET" and path.endswith(("/events", "/acp"))
    if turn % 7 == 6 and not is_stream:
        return
    if case.path_parameters.keys() & {"id", "request", "cwd"}:
        give_a_session(case, external=turn % 2 == 0)
    if "digest" in case.path_parameters:
        case.path_parameters["digest"] = "0" * 64
    if path == "/acp":
        give_a_connection(case)
    if path.endswith(("/mcp", "/acp")):
        case.headers["Accept"] = "application/json, text/event-stream"
    if isinstance(case.body, dict) and turn % 3 == 0:
        case.body = meaningful(case.body, path[path.rindex("/") :])


@schemathesis.hook
def filter_failure(context, failure, case, response):
    """ACP's transport prescribes 501 for a batch."""
    is_batch = case.operation.path == "/acp" and isinstance(case.body, list) and response.status_code == 501
    return not (is_batch and failure.title == "Server error")
