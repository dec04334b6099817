"""Runs every check over a set of files."""

from collections.abc import Iterable
from pathlib import Path

from pytest_agentgate.prompt_lint.clauses import Clause, clauses
from pytest_agentgate.prompt_lint.conflicts import conflicts
from pytest_agentgate.prompt_lint.fields import unbounded_fields
from pytest_agentgate.prompt_lint.findings import Finding
from pytest_agentgate.prompt_lint.ranking import unranked
from pytest_agentgate.prompt_lint.schemas import open_fields
from pytest_agentgate.prompt_lint.sources import read_source


def lint(paths: Iterable[Path], *, strict: bool = False) -> list[Finding]:
    """In order of file and line. The files are compared with each other too."""
    found: list[Finding] = []
    everything: list[Clause] = []
    for source in map(read_source, paths):
        own = [clause for statement in source.statements for clause in clauses(statement)]
        everything += own
        found += unranked(source.statements, own)
        found += unbounded_fields(source.statements)
        for schema, line_of in source.schemas:
            found += open_fields(schema, source.file, line_of, strict=strict)
    found += conflicts(everything)
    # Two sentences may disagree in several ways, and one finding says enough.
    once = {(f.quotes, f.kind == "unbounded" and f.message): f for f in reversed(found)}
    return sorted(once.values(), key=lambda finding: (finding.quotes, finding.message))
