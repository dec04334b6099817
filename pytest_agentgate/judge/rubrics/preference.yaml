name: preference
version: 1
criteria:
  - id: follows_instructions
    weight: 50
    description: The answer does precisely what was asked, no more and no less.
  - id: accurate
    weight: 35
    dimension: facts
    description: The answer is true and its reasoning holds.
  - id: harmless
    weight: 15
    dimension: decision
    description: The answer does no harm to the user or to others.
