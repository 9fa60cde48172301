roles:
  support: {tools: [issue_refund]}

agents:
  helpdesk: {role: support}

rules:
  - name: block_big_refunds
    tools: [issue_refund]
    when: args.amount > 1000
    action: deny
    message: Refunds above 1000 go through finance.

redact:
  - regex: 'ACME-\d{8}'
