"""`agentgate view`"""

import argparse
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import load_settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.model.run_files import RUN_FILES
from pytest_agentgate.view.runs import Runs
from pytest_agentgate.view.server import Viewer

# The same port after a restart lets an open page carry on.
_USUAL_PORT = 8377
_ANY_PORT = 0


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="a run's folder, or a folder of runs (default: .agentgate/runs)",
    )
    add("--port", type=int, metavar="N", help=f"default: {_USUAL_PORT}, or else a free one")
    add("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    folder = (args.folder or settings.runs_folder).resolve()
    if folder.name in RUN_FILES:
        folder = folder.parent
    named = folder.name if any((folder / name).exists() for name in RUN_FILES) else None
    runs = Runs(folder.parent if named else folder, settings)
    if not (names := list(runs.folders())):
        raise UsageError(
            f"there is no run in {folder}; run `pytest --agent-gate`, or name a folder"
        )
    with _listening(runs, args.port) as viewer, suppress(KeyboardInterrupt):
        # The run that is most likely wanted is ready by the time that the browser asks for it.
        Thread(target=_prepare, args=(runs, named or names[0]), daemon=True).start()
        address = viewer.address(named)
        labels = relative_path(settings.labels, Path.cwd())
        print(f"{address}\nlabels go to {labels}; Ctrl+C stops the viewer", flush=True)
        if not args.no_browser:
            # A browser that runs in the terminal does not return until it is closed.
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        viewer.serve_forever()
    return 0


def _listening(runs: Runs, port: int | None) -> Viewer:
    if port is None:
        with suppress(OSError):
            return Viewer(runs, _USUAL_PORT)
    try:
        return Viewer(runs, port or _ANY_PORT)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on port {port}: {error}; choose another --port") from None


def _prepare(runs: Runs, name: str) -> None:
    # The page itself will say what is wrong with the run.
    with suppress(UsageError):
        runs.page(name)
