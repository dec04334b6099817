name: subsidy
version: 1
criteria:
  - id: pays_for_itself
    weight: 45
    rule: shop_rules:pays_for_itself
  - id: growth
    weight: 30
    rule: shop_rules:takes_the_growth_on_offer
  - id: cold_start
    weight: 25
    critical: true
    rule: shop_rules:careful_without_history
