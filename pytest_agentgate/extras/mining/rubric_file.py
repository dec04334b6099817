"""Writes the rubrics that `draft` and `mine` make, and never over a person's work."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import replacing
from pytest_agentgate.inputs.files import read_text
from pytest_agentgate.inputs.identity import fingerprint, slug
from pytest_agentgate.inputs.values import scalar

_SEAL = "# Made by agentgate, which replaces this file only while it is unedited: "


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as `1e3`, which PyYAML takes for text and our reader for a number."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if scalar(data) is data else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def criterion_ids(texts: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    ids = []
    for text in texts:
        seen[name := slug(text).replace("-", "_")] += 1
        # A slug has no hyphen left, so a numbered id cannot meet another's.
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids


def rubric_text(rubric: dict[str, Any]) -> str:
    data = json.loads(safe_json(rubric))
    for criterion in data["criteria"]:
        if "bands" in criterion:
            criterion["bands"] = {int(band): text for band, text in criterion["bands"].items()}
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)


def write_rubric(path: Path, rubric: dict[str, Any]) -> None:
    text = rubric_text(rubric)
    with replacing(path) as file:
        file.write(f"{_SEAL}{fingerprint(text)}\n{text}")


def check_target(path: Path, *, force: bool) -> None:
    """Refuse before any call is paid for."""
    if path.suffix.lower() not in (".yaml", ".yml") or path.is_dir():
        raise UsageError(f"--out {path}: name a .yaml file")
    if force or not path.exists():
        return
    with contextlib.suppress(UsageError):
        seal, _, text = read_text(path).replace("\r\n", "\n").partition("\n")
        if seal == _SEAL + fingerprint(text):
            return
    raise UsageError(f"{path} was written or edited by hand; choose another --out, or pass --force")
