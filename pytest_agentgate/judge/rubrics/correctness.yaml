name: correctness
version: 1
reference: required
criteria:
  - id: correct
    weight: 70
    dimension: facts
    description: The answer agrees with the reference answer in substance; wording may differ.
    bands:
      0: Contradicts the reference, or gives no answer
      1: Agrees on the main point and is wrong on a detail
      2: Agrees throughout
  - id: complete
    weight: 30
    dimension: facts
    description: The answer has every part of the reference that the question calls for.
    bands: {0: Lacks the main part, 1: Lacks a lesser part, 2: Lacks nothing}
