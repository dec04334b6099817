"""`agentgate lint-prompt`"""

import argparse
from pathlib import Path
from typing import get_args

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.text import counted
from pytest_agentgate.prompt_lint.findings import Kind
from pytest_agentgate.prompt_lint.lint import lint


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="a prompt, or a JSON Schema"
    )
    parser.add_argument(
        "--strict", action="store_true", help="also ask for maxLength and maxItems in schemas"
    )
    parser.add_argument(
        "--ignore", action="append", default=[], choices=get_args(Kind), help="leave out a kind"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    files = list({path.resolve(): path for path in args.files}.values())
    findings = [found for found in lint(files, strict=args.strict) if found.kind not in args.ignore]
    lines = []
    for finding in findings:
        lines.append(f"{finding.kind}: {finding.message}")
        lines += [f"  {quote.file}:{quote.line}: {quote.text}" for quote in finding.quotes]
    lines.append(f"{counted(len(findings), 'finding')} in {counted(len(files), 'file')}")
    show(args, {"files": files, "findings": findings}, "\n".join(lines))
    return 1 if findings else 0
