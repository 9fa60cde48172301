# A Doorward policy. Nothing runs unless a role grants it, and rules only ever restrict.
# `doorward policy test` runs the tests below; `doorward policy schema` prints a schema for editors.

# Only tools that need more than a name.
tools:
  issue_refund:
    schema: {type: object, required: [amount], properties: {amount: {type: number, minimum: 0}}}
  close_account: {risk: high}          # every call waits for an administrator

# What each role may call. A * matches any part of a name.
roles:
  support:
    tools: [lookup_order, issue_refund, close_account, "search_*"]

# Each agent has one role. With `mode: observe`, verdicts are recorded but not enforced.
agents:
  helpdesk: {role: support}

rules:
  - name: block_big_refunds
    tools: [issue_refund]
    when: args.amount > 1000           # CEL over args, tool, agent, role, person, run and now
    action: deny
    message: Refunds above 1000 go through finance.

  - name: second_look
    tools: [issue_refund]
    when: args.amount > 100
    action: require_approval
    approvers: {groups: [finance], count: 1, expires: 1h}

  - name: daily_refunds
    tools: [issue_refund]
    limit: {sum: args.amount, max: 5000, per: day}

# Text to mask in the ledger and in results, on top of well-known credentials.
# redact:
#   - regex: 'ACME-\d{8}'

# Other Doorward files and AGT policy documents.
# include: [refunds.yaml]

tests:
  - {agent: helpdesk, tool: lookup_order, expect: allow}
  - {agent: helpdesk, tool: issue_refund, args: {amount: 40}, expect: allow}
  - {agent: helpdesk, tool: issue_refund, args: {amount: 400}, expect: hold}
  - {agent: helpdesk, tool: issue_refund, args: {amount: 4000}, expect: deny}
  - {agent: helpdesk, tool: delete_order, expect: deny}
