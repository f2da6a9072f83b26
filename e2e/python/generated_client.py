"""Uses a gateway only through the client that openapi-python-client generates from its document."""

import importlib
import json
import os
import pkgutil
from concurrent.futures import ThreadPoolExecutor

from skillgate_client import AuthenticatedClient, api, models
from skillgate_client.api.approvals import vote
from skillgate_client.api.checks import check_call
from skillgate_client.api.decisions import export_decisions
from skillgate_client.api.sessions import close_session, open_session

# The generator can write a module that does not load, and says nothing.
for module in pkgutil.walk_packages(api.__path__, f"{api.__name__}."):
    importlib.import_module(module.name)

client = AuthenticatedClient(os.environ["SKILLGATE_URL"], os.environ["SKILLGATE_TOKEN"], timeout=60)
session = open_session.sync(client=client, body=models.OpenSession()).session_id


def check(wait):
    command = models.CallInputType0.from_dict({"command": "touch notes.txt"})
    return check_call.sync(session, client=client, body=models.Call(tool="Bash", input_=command, wait=wait))


print("check", check(wait=False).decision)

with client.get_httpx_client().stream("GET", f"/session/{session}/events") as stream, ThreadPoolExecutor() as pool:
    waiting = pool.submit(check, wait=True)
    for line in stream.iter_lines():
        if not line.startswith("data:"):
            continue
        event = models.ParsedEvent.from_dict({"data": json.loads(line.removeprefix("data:"))}).data
        match event:
            case models.PermissionRequestEvent(data=request):
                print("event", type(event).__name__, request.actions[0].text)
                outcome = {"outcome": "selected", "optionId": request.options[0].option_id}
                vote.sync(request.request_id, client=client, body=models.Vote.from_dict({"outcome": outcome}))
            case models.PermissionResolvedEvent(data=resolution):
                print("event", type(event).__name__, resolution.voter)
                print("waited", waiting.result().decision)
                close_session.sync(session, client=client)
            case models.SessionClosedEvent(data=closure):
                print("event", type(event).__name__, closure.reason)

print("refused", check(wait=False).code.name)

records = export_decisions.sync(client=client, kind="all", after="0-0")
print("exported", ", ".join(f"{record.kind} {record.decision or record.event}" for record in records))
