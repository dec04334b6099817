# Before a merge, compares with the baseline. On a version tag, works through the release checklist.
# Make the baseline on your main branch, and commit it:
#   pytest --agent-gate --gate-repeat 3 --gate-save-baseline baseline.json
name: Agent gate

on:
  pull_request:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      AGENTGATE_JUDGE_MODEL: ${{ vars.AGENTGATE_JUDGE_MODEL }}
      AGENTGATE_OUT: gate-run
      AGENTGATE_REPORT: html,markdown
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --gate-changed-since needs the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project and pytest-agentgate
        run: pip install -r requirements.txt
      - uses: actions/cache/restore@v4
        with:
          path: .agentgate/cache
          key: agentgate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agentgate-

      - name: Gate the merge
        if: github.event_name == 'pull_request'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          BASE: origin/${{ github.base_ref }}
        # The baseline comes from the base branch, so that a change cannot bring its own.
        run: |
          if git show "$BASE:baseline.json" > "$RUNNER_TEMP/baseline.json"; then
            export AGENTGATE_BASELINE="$RUNNER_TEMP/baseline.json"
          fi
          pytest --agent-gate --gate-changed-since "$BASE" --junitxml gate-run/junit.xml

      - name: Admit the release
        if: github.event_name == 'push'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          pytest --agent-gate --gate-stage release --gate-baseline baseline.json
          --gate-agent-version "$GITHUB_REF_NAME" --junitxml gate-run/junit.xml

      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: .agentgate/cache
          key: agentgate-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: agent-gate
          path: gate-run
