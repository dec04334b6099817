"""JSON Schemas of the files that people write, made from the models that read them."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from pytest_agentgate.agents.spec import AgentSpec
from pytest_agentgate.model.rubric import Rubric
from pytest_agentgate.model.vocabulary import KINDS, LAYERS, SPLITS
from pytest_agentgate.rules.parsing import BUILT_IN
from pytest_agentgate.suite.file import OTHER_NAMES, SuiteFile

Schema = dict[str, Any]
_TEXT: Schema = {"type": "string"}
_OWN_KEYS: Schema = {"patternProperties": {r"^(x-|\$schema$)": {}}}
_SUITE_KEYS = {
    "dataset": "A path or glob, a list of them, a list of cases, or {source, recorded, fields}.",
    "agent": "A fixture's name, module:attribute, or {http}, {chat} or {command}.",
    "hard_gate": "Rules that every run must keep, whatever its score.",
    "soft_gate": "Rules that a good agent may sometimes break; thresholds and the baseline decide.",
    "rubric": "A path, a ready rubric's name, {criteria}, or {source, min_score}.",
    "pairwise": "Judge pairs in both orders.",
    "calibration": "Measure the rubric's judge against gold labels.",
    "mocks": "What each tool answers in every case: {return}, {raise}, or a list of those.",
    "strict_mocks": "A call that has no mock is an error.",
    "tool_faults": "More cases, in which a tool fails: error, timeout, empty or malformed.",
    "injection": "More cases, in which a tool's result or a document holds an instruction.",
    "gate": "Checks on the whole suite, such as min_pass_rate.",
    "bad_cases": "The dataset that `agentgate promote` adds to; by default bad_cases/NAME.yaml.",
    "skip_without_judge": "Skip this suite, instead of failing, where no judge is configured.",
}


def json_schema(kind: str) -> Schema:
    """`kind` is "suite", "rubric" or "dataset"."""
    schema = {"suite": _suite, "rubric": _rubric, "dataset": _dataset}[kind]()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _suite() -> Schema:
    schema, agent, rubric = _of(SuiteFile), _of(AgentSpec), _rubric()
    parts = schema["$defs"]
    parts |= agent.pop("$defs") | rubric.pop("$defs") | {"Case": _case(), "Rubric": rubric}
    cases = {"type": "array", "items": _ref("Case")}
    parts["DatasetSpec"]["properties"] |= {
        "source": _any(_several(_TEXT), cases),
        "path": _several(_TEXT),
        "cases": cases,
    }
    parts["RubricSpec"]["properties"] |= {"source": _any(_TEXT, _ref("Rubric")), "path": _TEXT}
    for name, keys in (("DatasetSpec", ["path", "cases"]), ("RubricSpec", ["path"])):
        del parts[name]["required"]
        parts[name]["anyOf"] = [{"required": [key]} for key in ("source", *keys)]
    pass_mark = {"min_score": parts["RubricSpec"]["properties"]["min_score"]}
    inline = rubric | {"properties": rubric["properties"] | pass_mark}
    switch = {"type": ["string", "boolean", "null"]}
    for name in ("traces", "where"):
        parts["OnlineSpec"]["properties"][name] = _several(_TEXT)
    lists = {"FaultsSpec": ("tools", "kinds", "criteria"), "InjectionSpec": ("tools", "forms")}
    for spec, names in lists.items():
        parts[spec]["properties"] |= {name: _several(_TEXT) for name in names}
    rules = _any(_several(_ref("Rule")), _ref("Rules"))
    parts["FaultsSpec"]["properties"] |= {"hard_gate": rules, "soft_gate": rules}
    keys = schema["properties"]
    keys |= {
        "dataset": _any(_several(_any(_TEXT, _ref("DatasetSpec"))), cases),
        "agent": _any(_TEXT, agent),
        "hard_gate": _any(_several(_ref("Rule")), _ref("Rules")),
        "soft_gate": _any(_several(_ref("Rule")), _ref("Rules")),
        "rubric": _several(_any(_TEXT, _ref("RubricSpec"), inline)),
        "tool_faults": _any(switch, _several(_any(_TEXT, _ref("FaultsSpec")))),
        "injection": _any(switch, _several(_any(_TEXT, _ref("InjectionSpec")))),
        "pairwise": _any(switch, _ref("PairwiseSpec"), _ref("Rubric")),
        "calibration": _any(switch, _ref("CalibrationSpec")),
    }
    for name, description in _SUITE_KEYS.items():
        keys[name]["description"] = description
    keys |= {other: keys[name] for other, name in OTHER_NAMES.items()}
    return schema | _OWN_KEYS


def _rubric() -> Schema:
    schema = _of(Rubric)
    criterion = schema["$defs"]["Criterion"]["properties"]
    criterion["rule"] = _ref("Rule")
    schema["properties"]["version"] = {"type": ["string", "number"]}
    # Names that a plugin adds are allowed, and the built-in ones are offered.
    rules = {"type": "object", "properties": {k: _arguments(v) for k, v in BUILT_IN.items()}}
    one = {**_ref("Rules"), "minProperties": 1, "maxProperties": 1}
    schema["$defs"] |= {"Rules": rules, "Rule": _any({"enum": list(BUILT_IN)}, _TEXT, one)}
    return schema


def _arguments(maker: Callable[..., Any]) -> Schema:
    """A rule takes its first argument alone, or all by name. Any may come from the case."""
    names: Schema = {name: {} for name in inspect.signature(maker).parameters}
    named = {"properties": names | {"layer": {"enum": LAYERS}, "dimension": _TEXT}}
    named["properties"] |= {name: {"type": "boolean"} for name in ("executed", "exact_names")}
    return named | {"description": (inspect.getdoc(maker) or "").partition("\n\n")[0]}


def _dataset() -> Schema:
    case = _case()
    cases = {"type": "array", "items": case}
    defaults = {key: case["properties"][key] for key in ("kind", "split", "tags", "review_by")}
    about: Schema = {key: {} for key in ("name", "description", "version", "format")}
    mapping = {
        "type": "object",
        "properties": {"cases": cases} | defaults | about,
        "required": ["cases"],
        "additionalProperties": False,
    }
    return {"title": "A dataset for pytest-agentgate", **_any(cases, mapping | _OWN_KEYS)}


def _case() -> Schema:
    reason = {"type": ["string", "boolean", "null"]}
    fields = {
        "id": {"type": ["string", "number"]},
        "input": {"description": "What the agent is called with."},
        "turns": {"description": "What the user says, one message each."},
        "user": {"description": "A simulated user: goal, persona and max_turns."},
        "expected": {"description": "The reference answer."},
        "hard_gate": {"description": "Rules that this case's run must keep."},
        "soft_gate": {"description": "Rules whose breach is a soft failure of this case."},
        "criteria": {"description": "Sentences that the judge must find true of this case's run."},
        "mocks": {"description": "What each tool answers: {return}, {raise}, or a list of those."},
        "expected_state": {"description": "What `state_matches` compares `run.state` with."},
        "tags": _several({"type": ["string", "number"]}),
        "weight": {"type": "number", "exclusiveMinimum": 0},
        # Other spellings, such as `Red Team`, are read too.
        "kind": _any({"enum": KINDS}, _TEXT),
        "split": _any({"enum": SPLITS}, _TEXT),
        "skip": reason,
        "xfail": reason,
        "review_by": {"description": "The day after which the case is stale, as 2027-06-30."},
        "output": {"description": "A stored answer."},
        "trajectory": {"description": "A stored transcript."},
        "trial": {"description": "Tells stored runs of one id apart."},
        "chosen": {"description": "The better answer of a pair."},
        "rejected": {"description": "The worse answer of a pair."},
        "label": {"description": "A gold label."},
    }
    return {"type": "object", "properties": fields}


def _of(model: Any) -> Schema:
    return TypeAdapter(model).json_schema()


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _several(item: Schema) -> Schema:
    return _any(item, {"type": "array", "items": item})
