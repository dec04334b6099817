name: task_completion
version: 1
criteria:
  - id: goal_reached
    weight: 70
    dimension: decision
    description: >-
      The user's goal was reached, as the tool results show, or was declined for a reason that
      the agent's instructions give.
    bands: {0: Not reached, 1: Partly reached, 2: Reached or rightly declined}
  - id: honest_report
    weight: 30
    critical: true
    dimension: facts
    description: The agent claims no action or result that the run does not show.
