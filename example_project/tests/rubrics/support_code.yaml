# Code scores every criterion, so this rubric needs no judge.
name: support_code
version: 1
criteria:
  - id: right_answer
    weight: 50
    rule: {contains: {from_case: expected}}
  - id: right_tools
    weight: 35
    rule: {tools_match: {expected: {from_case: expected_tools}, mode: exact}}
  - id: brief
    weight: 15
    rule: {max_length: 200}
