"""Recognises a file that declares suites, where pytest never got to collect it."""

import ast
from pathlib import Path

_MARKERS = {"dataset", "hard_gate", "soft_gate", "rubric", "pairwise", "calibration"}


def declares_suites(path: Path) -> bool:
    """Whether it calls one of the gate's markers. A file that can't be read may do so."""
    if path.suffix != ".py":
        return path.name.startswith("gate_")
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return path.exists()
    return any(map(_names_marker, nodes))


def _names_marker(node: ast.AST) -> bool:
    """As `pytest.mark.dataset` or `pytest_agentgate.dataset`, or in an import of the latter."""
    if isinstance(node, ast.ImportFrom) and node.module == "pytest_agentgate":
        return any(alias.name in _MARKERS for alias in node.names)
    if isinstance(node, ast.Attribute) and node.attr in _MARKERS:
        return ast.unparse(node.value).rpartition(".")[2] in ("mark", "pytest_agentgate")
    return False
