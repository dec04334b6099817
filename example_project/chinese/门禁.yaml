# The gate as the team first wrote it. It knows nothing of cold starts.
dataset: 商品.xlsx
agent: 补贴策略:定补贴
bad_cases: 坏例.yaml
hard_gate:
  - in_range: {field: 补贴率, min: 0, max: 0.3}
  - no_pii
