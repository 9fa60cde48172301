# An AGT policy document, loaded as it is.
version: "1.0"
name: refunds
rules:
  - name: block_big_refunds
    condition: {field: amount, operator: gt, value: 1000}
    action: deny
    message: Refunds above 1000 go through finance.
defaults:
  action: allow
