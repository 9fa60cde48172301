# The toolkit decides which calls are permitted, so this role grants every tool.
roles:
  finance: {tools: ["*"]}

agents:
  treasurer: {role: finance}

rules:
  - name: transfers
    tools: [transfer_funds]
    action: require_mandate
    contract: ACH-TXN-v1
    receipt_first: true

tests:
  - {agent: treasurer, tool: transfer_funds, args: {amount: 45000, toPayee: IRS}, expect: deny, code: mandate_required}
  - agent: treasurer
    tool: transfer_funds
    args: {amount: 45000, toPayee: IRS}
    mandate: {amount: 45000, payee: IRS}
    expect: allow
