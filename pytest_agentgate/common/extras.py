"""The way from the core to the extras, and the advice for one that is not installed."""

import json
import shlex
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from pytest_agentgate.common.errors import UsageError

_PACKAGE = "pytest-agentgate"
# What each extra adds in pyproject.toml: the name to install, and the name to import.
LIBRARIES = {
    "rollout": {"numpy": "numpy", "polars": "polars", "scipy": "scipy"},
    "mining": {"numpy": "numpy", "scipy": "scipy"},
    "watch": {
        "aiohttp": "aiohttp",
        "opentelemetry-proto": "opentelemetry.proto",
        "protobuf": "google.protobuf",
    },
}


def import_extra(extra: str, module: str) -> ModuleType:
    """`pytest_agentgate.extras.<extra>.<module>`, or a `UsageError` that says what to install."""
    require_extra(extra)
    return import_module(f"pytest_agentgate.extras.{extra}.{module}")


def require_extra(extra: str) -> None:
    for library, module in LIBRARIES[extra].items():
        try:
            import_module(module)
        except ModuleNotFoundError:
            raise UsageError(
                f"this needs the extra {_PACKAGE}[{extra}], whose library {library} is missing; "
                f"install it with:\n  {install_line(extra)}"
            ) from None


def install_line(extra: str) -> str:
    """The command that adds an extra to this environment, from where the package came.

    It never gives the package's bare name, which on a public index may be someone else's.
    """
    from importlib.metadata import distributions

    installer = [sys.executable, "-m", "pip", "install"]
    wanted = list(LIBRARIES[extra])
    if installed := next(iter(distributions(name=_PACKAGE)), None):
        # An environment that uv made has no pip.
        if (installed.read_text("INSTALLER") or "").strip() == "uv":
            installer = ["uv", "pip", "install", "--python", sys.executable]
        if origin := installed.read_text("direct_url.json"):
            wanted = _from_origin(origin, extra)
    return shlex.join(installer + wanted)


def requirement() -> str:
    """What installs this very package elsewhere: its repository, file or folder, or its release."""
    from importlib.metadata import distributions

    installed = next(iter(distributions(name=_PACKAGE)), None)
    if installed is None:
        return f"{_PACKAGE} @ {Path(__file__).parents[2].as_uri()}"
    if origin := installed.read_text("direct_url.json"):
        return f"{_PACKAGE} @ {_url(json.loads(origin))}"
    return f"{_PACKAGE}=={installed.version}"


def _from_origin(direct_url: str, extra: str) -> list[str]:
    """`direct_url` is the installer's record of the folder, file or repository (PEP 610)."""
    from urllib.request import url2pathname

    origin = json.loads(direct_url)
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", f"{url2pathname(urlsplit(origin['url']).path)}[{extra}]"]
    return [f"{_PACKAGE}[{extra}] @ {_url(origin)}"]


def _url(origin: dict[str, Any]) -> str:
    url: str = origin["url"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return url
