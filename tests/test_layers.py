import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports(package):
    for path in (ROOT / "pytest_agentgate" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_follow_the_order_in_the_docs():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition("\n## ")[0]
    order = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| ([^|]+)", table, re.MULTILINE)))
    assert set(order) == {p.parent.name for p in ROOT.glob("pytest_agentgate/*/__init__.py")}
    for place, package in enumerate(order):
        used = list(imports(package))
        ours = {path[1] for path in used if path[0] == "pytest_agentgate"}
        assert not ours & set(order[place + 1 :]), package
        assert any(path[0] == "pytest" for path in used) == (package == "plugin"), package


def test_no_modules_import_each_other():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("pytest_agentgate/**/*.py")
    }
    graph = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module in files:
                inner = {f"{node.module}.{alias.name}" for alias in node.names}
                graph[module] |= {name if name in files else node.module for name in inner}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)
