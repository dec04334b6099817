# 日期, 分桶, 商品ID and the buckets' labels need no mapping.
metric: 毛利
events:
  双11: 2026-11-10..2026-11-11
pairs:
  strategy: [补贴率, 理由]
  input: [品类, 冷启动]
