"""`agentgate lint-prompt`"""

import argparse
from pathlib import Path
from typing import get_args

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import JUDGING, add_settings, settings_from
from pytest_agentgate.common.concurrency import result_of
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.prompt_lint.findings import Finding, Kind
from pytest_agentgate.prompt_lint.prose import question, verified
from pytest_agentgate.prompt_lint.schemas import open_fields
from pytest_agentgate.prompt_lint.sources import Source, read_source


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a prompt, or a JSON Schema")
    add(
        "--policy",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a policy whose prohibitions the prompts must state",
    )
    add("--strict", action="store_true", help="also ask for maxLength and maxItems in schemas")
    add("--ignore", action="append", default=[], choices=get_args(Kind), help="leave out a kind")
    add_settings(parser, *JUDGING)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    files = list({path.resolve(): path for path in args.files}.values())
    sources, policies = list(map(read_source, files)), list(map(read_source, args.policy))
    findings, not_checked = _of_prose(sources, policies, settings_from(args))
    for source in sources:
        for schema, line_of in source.schemas:
            findings += open_fields(schema, source.file, line_of, strict=args.strict)
    findings = [found for found in dict.fromkeys(findings) if found.kind not in args.ignore]
    findings.sort(key=lambda finding: (finding.quotes, finding.message))
    lines = []
    for finding in findings:
        lines.append(f"{finding.kind}: {finding.message}")
        lines += [f"  {quote.file}:{quote.line}: {quote.text}" for quote in finding.quotes]
    lines.append(f"{counted(len(findings), 'finding')} in {counted(len(files), 'file')}")
    lines += [f"not checked: {gap}" for gap in not_checked]
    document = {"files": files, "findings": findings, "not_checked": not_checked}
    show(args, document, "\n".join(lines))
    return 1 if findings else 0


def _of_prose(
    sources: list[Source], policies: list[Source], settings: Settings
) -> tuple[list[Finding], list[str]]:
    """The findings, and what was not checked."""
    prompts = [source for source in sources if source.prose.strip()]
    if not (prompts or policies):
        return [], []
    if not (settings.judge_model or policies):
        names = listed([prompt.file for prompt in prompts])
        what = "conflicts, unranked aims and open fields"
        return [], [f"the prose of {names}, for {what}; set AGENTGATE_JUDGE_MODEL"]
    with Engine(settings) as engine:
        judge = engine.judges.connect(engine.judges.configured())
        claims = result_of(engine.submit(judge.ask(question(prompts, policies))))
    findings = [found for claim in claims if (found := verified(claim, prompts, policies))]
    if unproven := len(claims) - len(findings):
        return findings, [f"{counted(unproven, 'claim')} of the judge, for want of real quotes"]
    return findings, []
