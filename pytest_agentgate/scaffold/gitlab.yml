# Add `include: .gitlab/agent-gate.yml` to .gitlab-ci.yml, and set AGENTGATE_JUDGE_MODEL and
# OPENAI_API_KEY as CI/CD variables. Make the baseline on your main branch, and commit it:
#   pytest --agent-gate --gate-repeat 3 --gate-save-baseline baseline.json
.agent-gate:
  image: python:3.12
  variables:
    GIT_DEPTH: "0" # --gate-changed-since needs the history
    AGENTGATE_OUT: gate-run
    AGENTGATE_REPORT: html,markdown
  before_script:
    - pip install -r requirements.txt # the project and pytest-agentgate
  cache:
    key: agentgate
    paths: [.agentgate/cache]
    when: always
  artifacts:
    when: always
    paths: [gate-run]
    reports:
      junit: gate-run/junit.xml

agent-gate:
  extends: .agent-gate
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    # The baseline comes from the target branch, so that a change cannot bring its own.
    - |
      if git show "$CI_MERGE_REQUEST_DIFF_BASE_SHA:baseline.json" > /tmp/baseline.json; then
        export AGENTGATE_BASELINE=/tmp/baseline.json
      fi
    - pytest --agent-gate --gate-changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --junitxml gate-run/junit.xml

agent-release:
  extends: .agent-gate
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - >-
      pytest --agent-gate --gate-stage release --gate-baseline baseline.json
      --gate-agent-version "$CI_COMMIT_TAG" --junitxml gate-run/junit.xml
