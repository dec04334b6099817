"""The settings that have a flag. Every pytest run reads this table, so it imports nothing."""

SWITCH = ""
# Flags that may be given more than once.
REPEATABLE = ("tag", "exclude_tag", "change", "report")

# setting: (what its value is called, help)
OPTIONS = {
    "out": ("DIR", "folder for the run record (default: a new one in .agentgate/runs)"),
    "report": ("FORMAT", "also write a report in the run's folder: html, markdown or csv"),
    "concurrency": ("N", "calls in flight, to the agent and to the judge (default: 16 each)"),
    "agent_concurrency": ("N", "calls in flight to the agent"),
    "judge_concurrency": ("N", "calls in flight to the judge"),
    "agent_timeout": ("SECONDS", "deadline for one call of the agent or a rule (default: 300)"),
    "judge_timeout": ("SECONDS", "deadline for one judge call (default: 120)"),
    "judge_model": ("NAME", "the judge's model"),
    "repeat": ("K", "trials per case"),
    "tag": ("TAG", "run only cases with this tag or kind"),
    "exclude_tag": ("TAG", "leave out cases with this tag or kind"),
    "agent_version": ("TEXT", "the version of the agent under test"),
    "prompt_version": ("TEXT", "the version of its prompt"),
    "model": ("NAME", "the agent's model"),
    "baseline": ("FILE", "compare with this baseline, case by case"),
    "save_baseline": ("FILE", "save this run as a baseline"),
    "pool_baseline": (SWITCH, "add this run to the saved baseline instead of replacing it"),
    "max_drop": ("SHARE", "pass only if the interval rules out a drop of this size"),
    "early_stop": (SWITCH, "run cases in a random order; stop once a regression is certain"),
    "seed": ("N", "seed for random orders and samples (default: 0)"),
    "no_cache": (SWITCH, "do not read or write the judge cache"),
    "cache_dir": ("DIR", "folder of the judge cache (default: .agentgate/cache)"),
    "cache_agent": (SWITCH, "cache the agent's runs too, under its stated version"),
    "record": ("FILE", "record the agent's runs and the judge's replies"),
    "replay": ("FILE", "replay a recording; nothing is called and a miss is an error"),
    "regrade": ("FILE", "grade a recording's runs afresh; only the judge is called"),
    "resume": (SWITCH, "continue the run in --gate-out, or the latest one"),
    "max_calls": ("N", "stop before the judge is called more often than this"),
    "max_tokens": ("N", "stop before more tokens than this are used"),
    "max_cost": ("MONEY", "stop before the judge costs more than this"),
    "shard": ("I/N", "run the I-th of N shards; `agentgate merge` decides"),
    "qualify": (SWITCH, "write the qualification of each judge that this run measures"),
    "qualifications": ("DIR", "folder of qualification records (default: qualifications)"),
    "require_qualified": (SWITCH, "pass only with a qualified judge"),
    "golden": ("FILE", "write the pairs that were judged rightly every time"),
    "review": ("FILE", "write doubtful cases, and a sample of the rest, for a person to label"),
    "review_sample": ("N", "how many settled cases go into the review file (default: 20)"),
    "stage": ("merge|release", "`release` also works through the release checklist"),
    "change": ("KIND", "run what a prompt, model, judge, tool or data change affects"),
    "changed_since": ("REF", "run what the files changed since this git ref affect"),
}


def flag(setting: str) -> str:
    return setting.replace("_", "-")


def argparse_arguments(setting: str) -> dict[str, object]:
    """How `argparse` is to read a setting. Absent is None, so that the environment can speak."""
    metavar, summary = OPTIONS[setting]
    if metavar == SWITCH:
        return {"action": "store_true", "default": None, "help": summary}
    action = "append" if setting in REPEATABLE else "store"
    return {"action": action, "default": None, "metavar": metavar, "help": summary}
