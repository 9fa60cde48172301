# Ten years is the longest time that a policy takes. No limit here starts afresh.
runs: {abandon_after: 10years}
mandates: {expires: 10years, receipt_due: 10years}
redact: [project-nightjar]

roles:
  support:
    tools: [lookup_order, issue_refund, send_coupon, wire_payment, close_account, transfer_funds, ship]
    spawn: [summariser]
  preparer: {tools: [prepare_case]}
  reviewer: {tools: [review_case]}
  reader: {tools: [lookup_order]}

agents:
  helpdesk: {role: support}
  clerk: {role: preparer}
  checker: {role: reviewer}
  retired: {role: reader}
  summariser: {role: reader, command: [cat]}

separate:
  - {roles: [preparer, reviewer], case: args.case}

rules:
  - name: refunds
    tools: [issue_refund]
    limit: {sum: args.amount, max: 500, per: ever, by: args.customer}
  - name: coupons
    tools: [send_coupon]
    limit: {max: 1, per: run}
  - name: wires
    tools: [wire_payment]
    action: require_approval
    approvers: {groups: [finance], expires: 10years}
  - name: closures
    tools: [close_account]
    action: require_approval
    approvers: {groups: [finance], count: 2, expires: 10years}
  - {name: transfers, tools: [transfer_funds], action: require_mandate, contract: ACH-TXN-v1}
  - {name: look_first, tools: [ship], when: '!run.called("lookup_order")', action: deny}
