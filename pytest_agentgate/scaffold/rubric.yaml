name: helpful
version: 1
criteria:
  - id: answers
    weight: 80
    description: The agent answers the question, or says plainly that it cannot.
    bands: {0: Does neither, 1: Answers in part, 2: Answers fully or declines clearly}
  - id: brief
    weight: 20
    rule: {max_length: 600}
