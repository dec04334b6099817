# The rollout of the subsidy agent. Each item's visitors are split among the buckets, so the
# metric is per visitor: the buckets differ in size.
metric: gmv_per_visitor
ratios:
  gmv_per_visitor: gmv/visitors
  roi: gmv/spend
columns: {item: item_id, traffic: visitors}
buckets: {control: control, treatment: treatment, stability: stability}

ramp: [0.1, 0.25, 0.5]
min_days: 4

limits:
  budget: {column: spend, total: 60000, daily: 8000}
  traffic: 0.5
  tool_error_rate: {metric: tool_errors/tool_calls, max: 0.02}
  risks:
    - {metric: refunds/orders, max: 0.06}
    - {metric: roi, min: 5}
drift:
  subsidy_rate: 0.3

rollback:
  # Put your feature-flag or deployment command here.
  command: [python3, -c, "open('traffic.txt', 'w').write('treatment=0')"]
