# What production did. Only here is the outcome known: a subsidy must not lose money.
dataset:
  source: 线上记录.csv
  recorded: true
  fields:
    input: [商品ID, 品类, 冷启动, 运营电话]
    output: [补贴率, 理由, 毛利]
hard_gate:
  - in_range: {field: 毛利, min: 0, layer: business}
