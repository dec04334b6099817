"""`agentgate cache`"""

import argparse
from contextlib import closing

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.judge.cache import ReplyCache
from pytest_agentgate.report.tables import table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    add_settings(parser, "cache_dir")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    with closing(ReplyCache(settings)) as cache:
        if args.action == "clear":
            cache.clear()
        models = cache.entries_by_model()
    if cache.is_off:
        raise UsageError(f"{cache.path}: {cache.notes[-1]}; delete the file")
    size = cache.path.stat().st_size if cache.path.exists() else 0
    entries = sum(models.values())
    document = {"path": cache.path, "entries": entries, "bytes": size, "models": models}
    heading = f"{cache.path}: {entries:,} entries, {size / 1e6:.1f} of {settings.cache_max_mb:g} MB"
    lines = [*cache.notes, heading, table(["model", "entries"], models.items())]
    show(args, document, "\n".join(lines).strip())
    return 0
