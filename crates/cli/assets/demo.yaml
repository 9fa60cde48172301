tools:
  issue_refund:
    schema: {type: object, required: [order, amount], properties: {amount: {type: number, minimum: 0}}}

roles:
  support:
    tools: [lookup_order, issue_refund]
  recon-preparer:
    tools: [csv-ingest@1, txn-match@1]
  recon-approver:
    tools: [approve-recon@1]

agents:
  helpdesk: {role: support}
  recon-preparer: {role: recon-preparer}
  recon-approver: {role: recon-approver}

rules:
  - name: second_look
    tools: [issue_refund]
    when: args.amount > 100
    action: require_approval
    approvers: {groups: [finance], expires: 8h}
    message: Finance looks at refunds above 100.
  - name: daily_refunds
    tools: [issue_refund]
    limit: {sum: args.amount, max: 5000, per: day}

separate:
  - roles: [recon-preparer, recon-approver]

include: [refunds.yaml]
