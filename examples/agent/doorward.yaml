# `run` writes local.yaml, which says where the model `fast` is.
include: [local.yaml]

roles:
  support:
    models: [fast]
    tools: [orders__lookup, crm__whoami] # `crm` is yours to add; see README.md
    exec: [[date, -u], [ls, "..."]]
    spawn: [writer]
  writing:
    models: [fast]

agents:
  helpdesk: {role: support, command: [python, agent.py]}
  writer: {role: writing, command: [python, agent.py]}

servers:
  orders: {command: [python, orders_server.py]}

sandbox:
  read: [doors.py]

rules:
  - {name: model_budget, models: [fast], limit: {sum: tokens, max: 200000, per: run, by: all}}
