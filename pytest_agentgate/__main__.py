from pytest_agentgate.cli.main import main

raise SystemExit(main())
