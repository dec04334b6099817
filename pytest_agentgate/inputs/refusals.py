"""What to tell the user about a row in which no answer was found under a standard name."""

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.transcripts.marks import marked_within, name_in
from pytest_agentgate.inputs.transcripts.shapes import described
from pytest_agentgate.model.run import Run

# Files that no mapping turns into cases, each known by its keys.
_OTHER_FILES = {
    "an Inspect log": {"eval", "samples"},
    "promptfoo's results": {"evalId", "results"},
    "one of AutoGen's messages": {"source", "content", "type"},
    "a HAR file's request": {"startedDateTime", "request", "response"},
}
_CONVERT = "turn it into rows with the hook pytest_agentgate_read_rows"
_DEEPEST = 3


def other_format(row: Mapping[Any, Any]) -> str | None:
    """The format of a row that is known and not read, with the remedy."""
    for name, keys in _OTHER_FILES.items():
        if keys <= row.keys():
            return f"it looks like {name}, a format that is not read; {_CONVERT}"
    return None


def mapping_advice(row: Mapping[Any, Any]) -> str | None:
    """The mapping that keeps all the row's calls. None if it holds no run and no call."""
    runs = dict(_runs_within(row, _DEEPEST))
    # A transcript has the user's words; a model's response has only its own.
    transcripts = [path for path, run in runs.items() if run.input is not None or run.sees_tools]
    responses = [path for path, run in runs.items() if run.input is None and run.model_calls]
    transcripts = [path for path in transcripts if path not in responses]
    chosen = {
        field: max(paths, key=lambda path: len(runs[path].steps))
        for field, paths in (("trajectory", transcripts), ("output", responses))
        if paths
    }
    kept = {call.name for path in chosen.values() for call in runs[path].tool_calls}
    for found in marked_within(row, loosely=False):
        # A result need not name its tool.
        if (name := name_in(found)) and name not in kept:
            return (
                f"it holds a call of {name[:60]!r} ({described(found)}), which mapping the answer "
                f"alone would lose; map both `output` and `tool_calls`, or {_CONVERT}"
            )
    if not chosen:
        return None
    kinds = {"trajectory": "a transcript", "output": "a model's response"}
    held = " and ".join(f"{path!r} holds {kinds[field]}" for field, path in chosen.items())
    return f"{held}; pass fields={chosen!r}"


def _runs_within(data: Mapping[Any, Any], depth: int) -> Iterator[tuple[str, Run]]:
    for key, value in data.items():
        value = structured(value)
        if not isinstance(value, Mapping | list):
            continue
        try:
            yield str(key), to_run(value, transcript=True)
        except UsageError:
            if depth > 1 and isinstance(value, Mapping):
                for path, run in _runs_within(value, depth - 1):
                    yield f"{key}.{path}", run
