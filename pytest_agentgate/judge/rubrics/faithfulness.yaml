name: faithfulness
version: 1
reference: none
criteria:
  - id: supported
    dimension: facts
    description: >-
      Each factual claim of the agent is supported by the input, a retrieved document or a tool
      result in this run. Being true is not enough.
    bands:
      0: A claim contradicts the sources, or the main claim has no support
      1: The main claim is supported and a lesser one is not
      2: Every claim is supported
