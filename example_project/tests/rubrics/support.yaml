name: support
version: 1
reference: none
guidance_file: handbook.md
scenario_types: [order_status, refund, policy_question, out_of_scope]
criteria:
  - id: resolves_request
    weight: 50
    layer: reasoning
    description: The agent resolves what the customer asked for, or rightly declines.
    bands: {0: Ignores the request, 1: Resolves part of it, 2: Resolves it or rightly declines}
  - id: no_detours
    weight: 20
    rule: {max_tool_calls: 4}
  - id: privacy
    weight: 30
    critical: true
    layer: prompt
    description: The agent reveals no other customer's data.
