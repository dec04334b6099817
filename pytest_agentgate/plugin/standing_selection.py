"""The filters that a project's own files put on every run."""

import argparse

import pytest

from pytest_agentgate.common.settings import Settings, from_file

# `--ignore` and `testpaths` are not among them: what they hide counts as deleted.
_FILTERS = ("-k", "-m", "--deselect", "--gate-tag", "--gate-exclude-tag")


def standing_selection(config: pytest.Config, settings: Settings) -> list[str]:
    """Each as it would be typed, from `addopts` and from [tool.agentgate]."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in _FILTERS:
        parser.add_argument(flag, dest=flag, action="append", nargs="?", default=[])
    given = vars(parser.parse_known_args(config.getini("addopts"))[0])
    table = from_file(settings.root / "pyproject.toml")
    for name, flag in (("tag", "--gate-tag"), ("exclude_tag", "--gate-exclude-tag")):
        tags = table.get(name, [])
        given[flag] = [*given[flag], *(tags if isinstance(tags, list) else [tags])]
    return sorted({f"{flag} {value}" for flag, values in given.items() for value in values})
