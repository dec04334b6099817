# Simulated pairs: which strategy is chosen follows from the forecast, not from an experiment.
- id: pays-vs-wastes
  input: {price: 40, daily_orders: 50, elasticity: 2.0, budget: 900}
  chosen: {subsidy_rate: 0.08}
  rejected: {subsidy_rate: 0.25}
- id: grows-vs-timid
  input: {price: 15, daily_orders: 200, elasticity: 4.5, budget: 2000}
  chosen: {subsidy_rate: 0.2}
  rejected: {subsidy_rate: 0.02}
- id: none-vs-waste
  input: {price: 90, daily_orders: 20, elasticity: 0.8, budget: 900}
  chosen: {subsidy_rate: 0}
  rejected: {subsidy_rate: 0.15}
- id: budget-kept
  input: {price: 60, daily_orders: 100, elasticity: 3.5, budget: 400}
  chosen: {subsidy_rate: 0.05}
  rejected: {subsidy_rate: 0.2}
- id: modest-vs-none
  input: {price: 30, daily_orders: 80, elasticity: 2.5, budget: 1200}
  chosen: {subsidy_rate: 0.1}
  rejected: {subsidy_rate: 0}
- id: luxury-restraint
  input: {price: 2400, daily_orders: 2, elasticity: 1.2, budget: 3000}
  chosen: {subsidy_rate: 0}
  rejected: {subsidy_rate: 0.1}
- id: staple-push
  input: {price: 4, daily_orders: 900, elasticity: 3, budget: 1500}
  chosen: {subsidy_rate: 0.15}
  rejected: {subsidy_rate: 0.03}
- id: thin-margin
  input: {price: 12, daily_orders: 300, elasticity: 1.8, budget: 2500}
  chosen: {subsidy_rate: 0.04}
  rejected: {subsidy_rate: 0.18}
