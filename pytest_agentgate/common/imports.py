"""Finds the object that a user names as `module:attribute`."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError


def import_object(name: str, base: Path) -> Any:
    """Modules in `base` and in the current folder are found too."""
    sys.path.extend({str(base), str(Path.cwd())}.difference(sys.path))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot import {name!r} as module:attribute: {error}") from None
