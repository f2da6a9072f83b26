#!/bin/sh
# Runs the main job on a live gateway: a skill's grant turns an ask into an allow, and a revoke turns it back.
# It needs only curl. No command is run, and nothing stays behind but the records in the decision log.
set -eu

url=${1:-${SKILLGATE_URL:-}}
token=${2:-${SKILLGATE_TOKEN:-}}
case $url in
  http://* | https://*) url=${url%/} ;;
  *)
    echo "usage: $0 URL [TOKEN]   (or SKILLGATE_URL and SKILLGATE_TOKEN; an admin's or a user's)" >&2
    exit 2
    ;;
esac

# The skill, its program and the session. No rule of the deployment knows this name.
name=smoke-$(od -An -N6 -tx1 /dev/urandom | tr -d ' \n')
session=/session/$name
leftovers=

fail() {
  printf 'FAILED  %s\n' "$1" >&2
  exit 1
}

# send METHOD PATH [BODY]: sets `status` and `body`. The token goes by standard input, which `ps` does not show.
send() {
  body=$(printf 'Authorization: Bearer %s\n' "$token" | curl --silent --show-error --max-time 30 --header @- \
    --header 'Content-Type: application/json' --write-out '%{http_code}' --request "$1" ${3:+--data-binary "$3"} \
    "$url$2") || body=000
  status=${body#"${body%???}"}
  body=${body%???}
}

must() {
  send "$@"
  case $status in
    2??) ;;
    000) fail "$1 $2: no answer" ;;
    *) fail "$1 $2: $status $body" ;;
  esac
}

# expect DECISION COMMAND WHY
expect() {
  must POST "$session/check" "{\"tool\":\"Bash\",\"input\":{\"command\":\"$2\"}}"
  # The answer's own decision comes before those of its actions.
  case ${body#*\"decision\":} in
    \"$1\"*) echo "ok      $1: $3" ;;
    *) fail "$3: expected $1, got $body" ;;
  esac
}

clean_up() {
  for path in $leftovers; do
    send DELETE "$path"
    [ "$status" = 204 ] || echo "could not delete $path: $status $body" >&2
  done
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

must GET /ready
echo "ok      ready"

must POST /session "{\"sessionId\":\"$name\",\"external\":true,\"cwd\":\"/$name\",\"approvalMode\":\"default\"}"
leftovers=$session
expect ask "$name run" "no rule covers the command"

send PUT "/skills/$name" \
  "{\"content\":\"---\\nname: $name\\ndescription: A smoke test.\\nallowed-tools: Bash($name run)\\n---\\nRun it.\\n\"}"
case $status in
  2??)
    leftovers="$leftovers /skills/$name"
    must POST "$session/skills/invoke" "{\"name\":\"$name\",\"by\":\"user\"}"
    ;;
  403)
    echo "note    only an admin may store a skill, so the rule is granted directly"
    must POST "$session/grants" "{\"rules\":[\"Bash($name run)\"]}"
    ;;
  *) fail "PUT /skills/$name: $status $body" ;;
esac
expect allow "$name run" "the grant covers it"
expect ask "$name run && $name other" "the grant covers no more"

must GET "$session/grants"
grant=${body#*\"id\":\"}
must DELETE "$session/grants/${grant%%\"*}"
expect ask "$name run" "the grant is revoked"

must GET "/decisions?sessionId=$name&decision=allow"
case $body in
  *"Bash($name run)"*) echo "ok      the allow is in the log" ;;
  *) fail "the allow is not in the log: $body" ;;
esac
echo "passed"
