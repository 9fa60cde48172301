# What the manual takes for granted. This runs before each of its scripts.
set -Eeuo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
mkdir -p ~/servers your-project
trap 'kill -KILL $(ls ~/servers) 2>/dev/null || true' EXIT
server=http://$DOORWARD_LISTEN

# A server gets a terminal of its own, and whoever has a key finds the test's server.
doorward() {
  if [[ $1 = serve || $1 = witness ]]; then
    local log
    log=$(mktemp -p ~)
    env doorward "$@" >"$log" 2>&1 &
    touch ~/servers/$!
    until grep -q listening "$log"; do
      kill -0 $! || { cat "$log" >&2; return 1; }
      sleep 0.02
    done
  elif [[ -v DOORWARD_API_KEY ]]; then
    DOORWARD_URL=$server command doorward "$@"
  else
    command doorward "$@"
  fi
}

# Stands in for Claude Code: asks the project's hook about a force-push, which it must deny.
claude() {
  local hook call='"tool_name": "Bash", "tool_input": {"command": "git push -f"}'
  hook=$(jq -r '.hooks.PreToolUse[0].hooks[0].command' .claude/settings.local.json)
  echo '{"hook_event_name": "PreToolUse", "session_id": "1", "cwd": "/srv", '"$call}" |
    DOORWARD_URL=$server sh -c "$hook" | grep -q 'Do not force-push'
}

# Serves the README's policy, and sets the variables that stand for a reader's own values.
set_the_stage() {
  sed 's|{role: support}|{role: support, command: [python3, agent.py]}|' sample.yaml >doorward.yaml
  echo 'print("at work")' >agent.py
  KEY=$(doorward key create --user approver@example.com --admin --group finance)
  local agent
  agent=$(doorward key create --user requester@example.com --agent helpdesk)
  doorward serve
  ask() { curl -sSf -H "Authorization: Bearer $agent" -d "$2" "$server/v1/runs$1" | jq -er "$3"; }
  RUN=$(ask '' '{"agent": "helpdesk"}' .id)
  refund() { ask "/$RUN/check" '{"tool": "issue_refund", "args": {"customer": 1, "amount": '"$1}}" .approvalId; }
  ID=$(refund 200)
  OTHER_ID=$(refund 300)
  HASH=$(doorward audit --events --json | jq -sr 'last.policy')
}
