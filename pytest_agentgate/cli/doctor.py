"""`agentgate doctor`"""

import argparse
import asyncio
from dataclasses import asdict
from typing import Any

from pytest_agentgate.agents.web import without_credentials
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted
from pytest_agentgate.judge.config import Judge, configured_judge, named_judge
from pytest_agentgate.judge.panel import Panel
from pytest_agentgate.judge.probe import Findings, probe

_MOST_TOKENS = 2_000_000
_FORMATS = {
    "json_schema": "json_schema, accepted but ignored; replies are checked here",
    "json_object": "json_object only; replies are checked here",
    "none": "no response_format; replies are checked here",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prompt-tokens",
        type=int,
        default=0,
        metavar="N",
        help="pad the prompt to about N tokens, to see that the server reads it whole",
    )
    add_settings(parser, "judge", "judge_model", "judge_timeout")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.prompt_tokens <= _MOST_TOKENS:
        raise UsageError(f"--prompt-tokens must be from 0 to {_MOST_TOKENS:,}")
    settings = settings_from(args)
    named = named_judge(settings)
    if not isinstance(named, Panel):
        document, text = _examined(configured_judge(settings), settings, args.prompt_tokens)
    else:
        models = [member for member in named.members if isinstance(member, Judge)]
        if not models:
            raise UsageError(f"no member of {settings.judge} has an endpoint to test")
        members = [_examined(model, settings, args.prompt_tokens) for model in models]
        documents = [document for document, _ in members]
        document = {"usable": all(each["usable"] for each in documents), "members": documents}
        text = "\n\n".join(text for _, text in members)
    show(args, document, text)
    return 0 if document["usable"] else 1


def _examined(judge: Judge, settings: Settings, prompt_tokens: int) -> tuple[dict[str, Any], str]:
    found = asyncio.run(probe(judge, settings.judge_timeout, prompt_tokens))
    key = "set" if judge.has_key else "none"
    about = {"endpoint": without_credentials(judge.endpoint), "key": key}
    rows = {"model": found.model, **about, **_support(found)}
    lines = [f"{name:<13}{value}" for name, value in rows.items()]
    lines += [f"{'refused':<13}{refusal}" for refusal in found.refusals]
    lines.append("the judge is usable" if found.usable else f"not usable: {found.problem}")
    return about | asdict(found), "\n".join(lines)


def _support(found: Findings) -> dict[str, object]:
    if found.response_format is None:
        return {}
    replies = _FORMATS[found.response_format]
    if found.schema_applied is None:
        replies = found.response_format
    elif found.schema_applied:
        replies = "json_schema, applied"
    refused = found.temperature == "refused"
    counts = f"reported: {found.prompt_tokens} in, {found.completion_tokens or 0} out"
    return {
        "answered": f"in {found.seconds:g} s, after {counted(found.calls, 'call')}",
        "replies": replies,
        "temperature": "refused, so verdicts may vary between runs"
        if refused
        else found.temperature,
        "token cap": found.token_cap_field or "not sent",
        "token usage": counts if found.prompt_tokens else "not reported; budgets use estimates",
    }
