ACH-TXN-v1:
  description: A payment, transfer or refund of an exact amount to one payee.
  criteria:
    type: object
    required: [amount, payee]
    additionalProperties: false
    properties:
      amount: {type: number, exclusiveMinimum: 0}
      payee: {type: string, minLength: 1}
      currency: {type: string, minLength: 1, description: Give it only if the call has one.}
      description: {type: string}
      deadline: {type: string, format: date-time, description: For both the call and its receipt.}
  evidence:
    type: object
    required: [amount, payee, reference]
    properties:
      amount: {type: number}
      payee: {type: string}
      reference: {type: string, minLength: 1, description: The id that the payment was given.}
      currency: {type: string}
  examples:
    criteria: {amount: 1250.75, payee: Example Supplies}
    evidence: {amount: 1250.75, payee: Example Supplies, reference: TXN-20418}
  deadline: deadline
  bind:
    amount: args.amount
    currency: args.currency
    payee: {to: [args.payee, args.toPayee]}
  checks:
    - {evidence: amount, equal: amount}
    - {evidence: payee, equal: payee}
    - {evidence: currency, equal: currency}
    - {before: deadline}

ACH-PROC-v1:
  description: A purchase of a quantity of one item from one vendor, under a price ceiling.
  criteria:
    type: object
    required: [vendor, item, quantity, maxPrice]
    additionalProperties: false
    properties:
      vendor: {type: string, minLength: 1}
      item: {type: string, minLength: 1}
      quantity: {type: number, exclusiveMinimum: 0}
      maxPrice: {type: number, minimum: 0, description: The most that the whole order may cost.}
      currency: {type: string, minLength: 1, description: Give it only if the call has one.}
      description: {type: string}
      deadline: {type: string, format: date-time, description: For both the call and its receipt.}
  evidence:
    type: object
    required: [vendor, item, quantity, price, reference]
    properties:
      vendor: {type: string}
      item: {type: string}
      quantity: {type: number}
      price: {type: number, minimum: 0, description: What the whole order cost.}
      reference: {type: string, minLength: 1, description: The id that the order was given.}
      currency: {type: string}
  examples:
    criteria: {vendor: Example Supplies, item: Monitor, quantity: 10, maxPrice: 2500}
    evidence: {vendor: Example Supplies, item: Monitor, quantity: 10, price: 2399.90, reference: PO-7731}
  deadline: deadline
  bind:
    vendor: args.vendor
    # Approving a vendor is a step of a purchase that names no goods.
    item: {to: [args.item], optional: tool.endsWith("approve_vendor")}
    quantity: {to: [args.quantity], optional: tool.endsWith("approve_vendor")}
    # An order may be priced only by its vendor. The receipt is held to the ceiling either way.
    maxPrice:
      to: [args.price, args.amount, args.total, args.maxPrice, args.unitPrice * args.quantity]
      compare: at_most
      optional: true
    currency: args.currency
  checks:
    - {evidence: vendor, equal: vendor}
    - {evidence: item, equal: item}
    - {evidence: quantity, equal: quantity}
    - {evidence: price, at_most: maxPrice}
    - {evidence: currency, equal: currency}
    - {before: deadline}
