# Before a merge, compares with the base branch's baseline. After it, refreshes that baseline and
# the caches. On a version tag, works through the release checklist.
#
# Make the first baseline, and commit it with this file:
#   pytest --agent-gate --gate-repeat 3 --gate-save-baseline baseline.json
#
# A pull request from a fork gets no secrets or variables. It passes only if the default branch's
# cache holds every model reply that it needs. Otherwise read it, and push it to a branch here.
name: Agent gate

on:
  pull_request:
  merge_group:
  push:
    branches: [main, master] # your default branch
    tags: ["v*"]

permissions:
  contents: read

env:
  AGENTGATE_JUDGE_MODEL: ${{ vars.AGENTGATE_JUDGE_MODEL }}
  AGENTGATE_JUDGE_BASE_URL: ${{ vars.AGENTGATE_JUDGE_BASE_URL }}
  AGENTGATE_MAY_SKIP: none # here a suite that skips itself needs review, whatever pyproject.toml says
  AGENTGATE_OUT: gate-run
  AGENTGATE_REPORT: html,markdown

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # --gate-changed-since needs the history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install pytest-agentgate and the project
        run: |
          pip install @@REQUIREMENT@@
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
      - uses: actions/cache/restore@v5
        with:
          path: |
            .agentgate/cache
            .agentgate/reuse
          key: agentgate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agentgate-

      - name: Gate the merge
        if: github.event_name == 'pull_request' || github.event_name == 'merge_group'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          AGENTGATE_OFFLINE: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository }}
          BASE: ${{ github.event.merge_group.base_sha || format('origin/{0}', github.base_ref) }}
        # The baseline comes from the base branch, so that a change cannot bring its own, unless it
        # brings the first. If there is none at all, the run needs review.
        run: |
          baseline=baseline.json
          if git cat-file -e "$BASE:baseline.json"; then
            baseline="$RUNNER_TEMP/baseline.json"
            git show "$BASE:baseline.json" > "$baseline"
          fi
          pytest --agent-gate --gate-baseline="$baseline" --gate-reuse=.agentgate/reuse \
            --gate-changed-since="$BASE" --junitxml=gate-run/junit.xml

      - name: Refresh the baseline
        if: github.event_name == 'push' && github.ref_name == github.event.repository.default_branch
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          pytest --agent-gate --gate-repeat=3 --gate-reuse=.agentgate/reuse \
            --gate-baseline=baseline.json --gate-save-baseline=baseline.json \
            --junitxml=gate-run/junit.xml
          cp baseline.json gate-run/

      - name: Admit the release
        if: github.ref_type == 'tag'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          pytest --agent-gate --gate-stage=release --gate-baseline=baseline.json
          --gate-agent-version="$GITHUB_REF_NAME" --junitxml=gate-run/junit.xml

      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: |
            .agentgate/cache
            .agentgate/reuse
          key: agentgate-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: agent-gate
          path: gate-run
          overwrite: true

  # A job of its own, so that the agent never runs with a token that can push. If the branch is
  # protected, let this workflow push to it, or commit baseline.json from the artifact yourself.
  commit-baseline:
    needs: gate
    if: github.event_name == 'push' && github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: agent-gate
          path: gate-run
      - name: Commit the baseline, unless a later merge will
        run: |
          if [ "$(git ls-remote origin "$GITHUB_REF" | cut -f1)" != "$GITHUB_SHA" ]; then exit 0; fi
          cp gate-run/baseline.json baseline.json
          if git diff --quiet baseline.json; then exit 0; fi
          git -c user.name=agentgate -c user.email=agentgate@users.noreply.github.com \
            commit -m "Refresh the agent's baseline" baseline.json
          git push
