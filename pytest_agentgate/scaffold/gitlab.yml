# Add `include: .gitlab/agent-gate.yml` to .gitlab-ci.yml, and set AGENTGATE_JUDGE_MODEL and
# OPENAI_API_KEY as CI/CD variables. Merge requests don't get protected variables, and a suite
# that can't run without them needs review. Make the first baseline, and commit it with this file:
#   pytest --agent-gate --gate-repeat 3 --gate-save-baseline baseline.json
#
# To let the default branch refresh it, set BASELINE_PUSH_TOKEN, protected and masked, to a project
# access token with the write_repository scope, and limit it to the environment agent-baseline.
#
# Merge requests read the default branch's cache only if "Use separate caches for protected
# branches" is off in the project's CI/CD settings.

# Without these rules a merge request's pipeline would hold the gate alone, and your other jobs
# would stop blocking merges. If you have `workflow: rules`, yours replace these: keep that true.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always

.agent-gate:
  image: python:3.12
  variables:
    GIT_DEPTH: "0" # --gate-changed-since needs the history
    AGENTGATE_MAY_SKIP: none # a suite that skips itself needs review, whatever pyproject.toml says
    AGENTGATE_OUT: gate-run
    AGENTGATE_REPORT: html,markdown
  before_script:
    - |
      pip install @@REQUIREMENT@@
      if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
  cache:
    key: agentgate-$CI_COMMIT_REF_SLUG
    fallback_keys: [agentgate-$CI_DEFAULT_BRANCH]
    paths: [.agentgate/cache, .agentgate/reuse]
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
    # The baseline comes from the tip of the target branch, so that a change cannot bring its own,
    # unless it brings the first. If there is none at all, the run needs review.
    - |
      target=origin
      if [ "$CI_PROJECT_ID" != "$CI_MERGE_REQUEST_PROJECT_ID" ]; then target="$CI_MERGE_REQUEST_PROJECT_URL.git"; fi
      git fetch "$target" "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
      base=$(git rev-parse FETCH_HEAD)
      baseline=baseline.json
      if git cat-file -e "$base:baseline.json"; then
        baseline=$(mktemp -d)/baseline.json
        git show "$base:baseline.json" > "$baseline"
      fi
      pytest --agent-gate --gate-baseline="$baseline" --gate-reuse=.agentgate/reuse \
        --gate-changed-since="$base" --junitxml=gate-run/junit.xml

agent-baseline:
  extends: .agent-gate
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      pytest --agent-gate --gate-repeat=3 --gate-reuse=.agentgate/reuse \
        --gate-baseline=baseline.json --gate-save-baseline=baseline.json \
        --junitxml=gate-run/junit.xml
      cp baseline.json gate-run/

# A job of its own, so that the agent never runs with a token that can push.
agent-baseline-commit:
  image: python:3.12
  needs: [agent-baseline]
  environment: agent-baseline
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      if [ -z "$BASELINE_PUSH_TOKEN" ]; then echo "commit gate-run/baseline.json yourself"; exit 0; fi
      if [ "$(git ls-remote origin "refs/heads/$CI_DEFAULT_BRANCH" | cut -f1)" != "$CI_COMMIT_SHA" ]; then exit 0; fi
      cp gate-run/baseline.json baseline.json
      if git diff --quiet baseline.json; then exit 0; fi
      git -c user.name=agentgate -c "user.email=agentgate@$CI_SERVER_HOST" \
        commit -m "Refresh the agent's baseline" baseline.json
      git push -o ci.skip "$CI_SERVER_PROTOCOL://agentgate:$BASELINE_PUSH_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git" \
        "HEAD:$CI_DEFAULT_BRANCH"

agent-release:
  extends: .agent-gate
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - >-
      pytest --agent-gate --gate-stage=release --gate-baseline=baseline.json
      --gate-agent-version="$CI_COMMIT_TAG" --junitxml=gate-run/junit.xml
