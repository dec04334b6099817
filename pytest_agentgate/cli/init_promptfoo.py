"""`agentgate init --from`: a suite file for each provider of a promptfoo configuration."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.inputs.formats.promptfoo_assertions import file_value
from pytest_agentgate.inputs.formats.source import as_mapping
from pytest_agentgate.inputs.identity import slug

_AGENTS = "promptfoo_agents"
_CHAT = re.compile(r"openai:(?:chat:)?([^:]+|ft:.+)")
_PYTHON = re.compile(r"(?:file://|python:)(.+\.py)(?::(\w+))?")
_PATH_IN_REPLY = re.compile(r"json((?:\.\w+|\[\d+\])*)")
_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


@dataclass(slots=True)
class Written:
    """Each file's text by its name in the project, and what is left for the user to do."""

    files: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _NoEquivalent(Exception):
    """Says what in a provider can't be carried over."""


def promptfoo_suites(path: Path, folder: Path, agents_template: str) -> Written:
    """The configuration stays the dataset, so its tests are read in place."""
    config = as_mapping(read_document(path), f"{path}: a promptfoo configuration")
    entries = config.get("providers") or config.get("targets")
    if not entries:
        raise UsageError(f"{path} names no `providers`; give --from a promptfooconfig.yaml")
    cases = load_cases(DatasetSpec(source=path), Path())
    dataset: dict[str, Any] = {"source": _relative(path, folder)}
    if all("output" in case.row for case in cases):
        dataset["recorded"] = True
    elif repeat := as_mapping(config.get("evaluateOptions"), "`evaluateOptions`").get("repeat"):
        dataset["repeat"] = repeat

    written, agents = Written(), _Agents(path.parent, folder)
    providers = _providers(entries, path.parent)
    for number, provider in enumerate(providers, 1):
        label = slug(str(provider.get("label") or provider["id"])).replace("-", "_")
        name = f"gate_promptfoo{f'_{number}_{label}' if providers[1:] else ''}.yaml"
        suite: dict[str, Any] = {"dataset": dataset}
        try:
            if "recorded" not in dataset:
                suite["agent"] = agents.of(provider, written.notes)
        except _NoEquivalent as error:
            written.notes.append(
                f"{name} has no agent, since {error} has no equivalent; write an `agent` fixture "
                "in conftest.py, which gets each prompt"
            )
        written.files[name] = "# Run with: pytest --agent-gate\n" + yaml.safe_dump(
            plain(suite), sort_keys=False, allow_unicode=True
        )
    if agents.needs_module:
        written.files[f"{_AGENTS}.py"] = agents_template + "".join(agents.definitions)
    if any(case.get("criteria") for case in cases):
        written.notes.append("some assertions need a judge; set AGENTGATE_JUDGE_MODEL")
    return written


def _providers(entries: Any, folder: Path) -> list[Mapping[str, Any]]:
    providers: list[Mapping[str, Any]] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, str) and entry.endswith((".yaml", ".yml", ".json")):
            providers += _providers(file_value(entry, folder), folder)
        elif isinstance(entry, str):
            providers.append({"id": entry})
        elif "id" in as_mapping(entry, "a provider"):
            providers.append(entry)
        else:
            providers += [{**as_mapping(v, "a provider"), "id": k} for k, v in entry.items()]
    return providers


class _Agents:
    def __init__(self, config_folder: Path, project: Path) -> None:
        self.needs_module = False
        self.definitions: list[str] = []
        self._config_folder, self._project = config_folder, project

    def of(self, provider: Mapping[str, Any], notes: list[str]) -> Any:
        """The value of a suite file's `agent`."""
        name, config = str(provider["id"]), plain(as_mapping(provider.get("config"), "`config`"))
        for key in ("transform", "prompts"):
            if provider.get(key):
                raise _NoEquivalent(f"its provider's `{key}`")
        if name == "echo":
            self.needs_module = True
            return f"{_AGENTS}:echo"
        if match := _PYTHON.fullmatch(name):
            self.needs_module = True
            agent = f"provider_{len(self.definitions) + 1}"
            file = _relative(self._config_folder / match[1], self._project)
            arguments = f"{file!r}, {match[2] or 'call_api'!r}, {config!r}"
            self.definitions.append(f"\n\n{agent} = python_provider({arguments})\n")
            return f"{_AGENTS}:{agent}"
        _keep_keys_out(as_mapping(config.get("headers"), "`headers`"), config, notes)
        if match := _CHAT.fullmatch(name):
            return {"chat": _chat(match[1], _with_placeholders(config), notes)}
        if name.partition("://")[0] in ("http", "https"):
            return {"http": _http(_with_placeholders({"url": name, **config}))}
        raise _NoEquivalent(f"the provider {name!r}")


def _keep_keys_out(headers: Mapping[str, Any], config: dict[str, Any], notes: list[str]) -> None:
    """A key that is written out in a header is not copied into a second file."""
    for name, value in headers.items():
        if _SECRET_HEADER.search(name) and not _ENVIRONMENT.search(str(value)):
            variable = f"AGENT_{slug(name).upper().replace('-', '_')}"
            config["headers"] = {**config["headers"], name: f"${{{variable}}}"}
            notes.append(f"the header {name} was not copied; set {variable} to its value")


def _chat(model: str, config: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    agent: dict[str, Any] = {"model": model}
    if address := config.pop("apiBaseUrl", None):
        agent["base_url"] = address
    variable, key = config.pop("apiKeyEnvar", "OPENAI_API_KEY"), config.pop("apiKey", "")
    if key and not key.startswith("${"):
        notes.append(f"the `apiKey` of {model} was not copied; set {variable} to it")
    if key.startswith("${"):
        agent["api_key"] = key
    elif address or variable != "OPENAI_API_KEY":
        agent["api_key"] = f"${{{variable}}}"
    agent |= {k: config.pop(k) for k in ("temperature", "max_tokens", "headers") if k in config}
    body = config.pop("passthrough", {}) | config
    for key, value in body.items():
        # promptfoo's own options are in camel case, and the endpoint's are not.
        if key != key.lower() or (isinstance(value, str) and value.startswith("file://")):
            raise _NoEquivalent(f"the option `{key}` of {model}")
    return agent | ({"extra_body": body} if body else {})


def _http(config: dict[str, Any]) -> dict[str, Any]:
    names = {"url": "url", "method": "method", "headers": "headers"}
    names |= {"queryParams": "query", "body": "request"}
    agent = {ours: config.pop(theirs) for theirs, ours in names.items() if theirs in config}
    if transform := config.pop("transformResponse", None) or config.pop("responseParser", None):
        if not (match := _PATH_IN_REPLY.fullmatch(transform.strip())):
            raise _NoEquivalent("the code in `transformResponse`")
        if match[1]:
            agent["response"] = match[1].removeprefix(".")
    if config:
        raise _NoEquivalent(f"the HTTP option `{next(iter(config))}`")
    return agent


def _with_placeholders(value: Any) -> Any:
    """promptfoo's `{{env.NAME}}`, `{{prompt}}` and `{{variable}}` as an agent's templates."""
    if isinstance(value, dict):
        return {key: _with_placeholders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_placeholders(item) for item in value]
    if not isinstance(value, str):
        return value
    value = _ENVIRONMENT.sub(r"${\1}", value)
    if "{{" in _VARIABLE.sub("", value):
        raise _NoEquivalent("a template with filters")
    return _VARIABLE.sub(
        lambda match: "{{input}}" if match[1] == "prompt" else f"{{{{case.vars.{match[1]}}}}}",
        value,
    )


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()
