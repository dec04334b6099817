name: trajectory_quality
version: 1
reference: none
criteria:
  - id: right_tools
    weight: 40
    layer: tools
    description: The agent calls the tools that the task needs, with arguments taken from the run.
    bands: {0: A wrong tool or an invented argument, 1: A slip that it corrects, 2: No slip}
  - id: uses_results
    weight: 35
    description: Each step follows from the results before it, errors included.
    bands: {0: Ignores or misreads a result that matters, 1: A minor misreading, 2: None}
  - id: direct
    weight: 25
    description: The agent takes no needless or repeated step.
    bands: {0: Loops or wanders, 1: One needless step, 2: Direct}
