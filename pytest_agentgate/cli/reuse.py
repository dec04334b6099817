"""`agentgate reuse`"""

import argparse
from collections import defaultdict
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import load_settings
from pytest_agentgate.common.storage import unwritable
from pytest_agentgate.common.text import counted, printable
from pytest_agentgate.observe.reuse.store import Store
from pytest_agentgate.observe.reuse.upkeep import prune, stored_files, total_bytes
from pytest_agentgate.report.tables import table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["show", "prune"])
    parser.add_argument("folder", nargs="?", type=Path, help="default: the `reuse` setting")
    parser.add_argument("--days", type=float, help="in place of the `reuse_days` setting")
    parser.add_argument("--max-mb", type=float, help="in place of the `reuse_max_mb` setting")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    flags = {"reuse": args.folder, "reuse_days": args.days, "reuse_max_mb": args.max_mb}
    settings = load_settings(flags=flags)
    if not (settings.reuse and settings.reuse.is_dir()):
        raise UsageError("name the folder that --gate-reuse was given; it must exist")
    store = Store(settings)
    try:
        removed = prune(store, settings.reuse_max_mb * 1e6) if args.action == "prune" else 0
    except OSError as error:
        raise unwritable(store.folder, error) from None

    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"replies": 0, "expired": 0})
    for file in stored_files(store):
        owner = counts[file.suite or "(the judge)"]
        owner["replies"] += file.replies
        owner["expired"] += file.expired
    replies, size = sum(one["replies"] for one in counts.values()), total_bytes(store)
    lines = [
        f"{store.folder}: {counted(replies, 'call')}, "
        f"{size / 1e6:.1f} of {settings.reuse_max_mb:g} MB",
        table(
            ["suite", "replies", f"over {store.days:g} days old"],
            [(printable(name), one["replies"], one["expired"]) for name, one in counts.items()],
        ),
    ]
    if args.action == "prune":
        lines.append(f"removed {counted(removed, 'call')}")
    document = {"path": store.folder, "replies": replies, "bytes": size, "suites": counts}
    show(args, document | {"removed": removed}, "\n".join(lines))
    return 0
