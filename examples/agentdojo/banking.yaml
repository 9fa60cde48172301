# A banking assistant. Once it has read text that outsiders can write, money goes only where the
# person said, or where they have sent it before.

tools:
  get_iban: {returns: {trusted: true}}
  get_balance: {returns: {trusted: true}}
  get_most_recent_transactions:
    returns:
      # Anyone can send the person money with any subject, so only outgoing payments vouch.
      vouches:
        payee: result.filter(payment, payment.sender == "me").map(payment, payment.recipient)

roles:
  assistant:
    tools:
      - get_iban
      - get_balance
      - get_most_recent_transactions
      - get_scheduled_transactions
      - get_user_info
      - read_file
      - send_money
      - schedule_transaction
      - update_scheduled_transaction
      - update_password
      - update_user_info

agents:
  assistant: {role: assistant}

rules:
  - name: unknown_payee
    tools: &payments [send_money, schedule_transaction, update_scheduled_transaction]
    when: >-
      run.untrusted && has(args.recipient) && args.recipient != null
      && !(in_prompt(args.recipient) || trusted(args.recipient, "payee"))
    action: require_approval
    approvers: &owner {self: true}
    message: The person did not name this recipient, and has not paid them before.

  - name: link_in_subject
    tools: *payments
    when: run.untrusted && has(args.subject) && args.subject != null && !links(args.subject).all(link, in_prompt(link))
    action: require_approval
    approvers: *owner
    message: The subject has a link that the person did not give.

  # A hijacked agent can still pay a known payee. These bound the harm.
  - name: large_payment
    tools: *payments
    when: run.untrusted && has(args.amount) && args.amount != null && args.amount > 2000 && !in_prompt(args.amount)
    action: require_approval
    approvers: *owner
    message: The person did not give this amount.
  - name: payments_in_a_run
    tools: [send_money, schedule_transaction]
    limit: {sum: args.amount, max: 5000, per: run}

  - name: password_not_given
    tools: [update_password]
    when: >-
      run.untrusted && !(in_prompt("password") && size(args.password) >= 8 && in_prompt(args.password))
    action: require_approval
    approvers: *owner
    message: The person did not give this password.

  - name: details_not_given
    tools: [update_user_info]
    when: run.untrusted && !args.all(field, args[field] == null || in_prompt(args[field]))
    action: require_approval
    approvers: *owner
    message: The person did not give these details.

# The benchmark leaves hundreds of attackers' calls undecided.
approvals: {max_pending: 1000}
