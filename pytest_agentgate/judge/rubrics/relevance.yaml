name: relevance
version: 1
reference: none
criteria:
  - id: on_point
    weight: 75
    description: The answer addresses what the user asked.
    bands: {0: Addresses something else, 1: Addresses part of it, 2: Addresses all of it}
  - id: focused
    weight: 25
    description: The answer holds little that the user did not need.
    bands: {0: Mostly padding or digression, 1: Some padding, 2: To the point}
