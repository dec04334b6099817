from pytest_agentgate.cli.main import script

raise SystemExit(script())
