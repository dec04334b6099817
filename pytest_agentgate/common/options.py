"""The settings that have a flag. Every pytest run reads this table, so it imports nothing."""

SWITCH = ""
# Flags that may be given more than once.
REPEATABLE = ("tag", "exclude_tag", "change", "report", "volatile")
# Those that can change a single case's result, so a command that runs it again must keep them.
GRADING = ("repeat", "seed", "agent_timeout", "judge_timeout", "judge", "judge_model")

# By task, for `--help`. Each is `setting: (what its value is called, help)`.
GROUPS = {
    "choosing cases": {
        "tag": ("TAG", "run only cases with this tag or kind"),
        "exclude_tag": ("TAG", "leave out cases with this tag or kind"),
        "change": ("KIND", "run what a prompt, model, judge, tool or data change affects"),
        "changed_since": ("REF", "run what the files changed since this git ref affect"),
        "shard": ("I/N", "run the I-th of N shards; `agentgate merge` decides"),
        "repeat": ("K", "trials per case"),
        "seed": ("N", "seed for random orders and samples (default: 0)"),
    },
    "speed and deadlines": {
        "concurrency": ("N", "calls in flight, to the agent and to the judge (default: 16 each)"),
        "agent_concurrency": ("N", "calls in flight to the agent"),
        "judge_concurrency": ("N", "calls in flight to the judge"),
        "agent_timeout": ("SECONDS", "deadline for a call of the agent or a rule (default: 300)"),
        "judge_timeout": ("SECONDS", "deadline for one judge call (default: 120)"),
    },
    "results": {
        "out": ("DIR", "folder for the run record (default: a new one in .agentgate/runs)"),
        "strength": (SWITCH, "damage the passing runs, and show how much of that the gate catches"),
        "strength_budget": (
            "N",
            "the most judge calls for each suite's damaged runs (default 200)",
        ),
        "report": ("FORMAT", "also write a report in the run's folder: html, markdown or csv"),
        "agent_version": ("TEXT", "the version of the agent under test"),
        "prompt_version": ("TEXT", "the version of its prompt"),
        "model": ("NAME", "the agent's model"),
        "stage": ("merge|release", "`release` also works through the release checklist"),
    },
    "comparing with a baseline": {
        "baseline": ("FILE", "compare with this baseline, case by case"),
        "save_baseline": ("FILE", "save this run as a baseline"),
        "pool_baseline": (SWITCH, "add this run to the saved baseline, and replace nothing"),
        "max_drop": ("SHARE", "pass only if the interval rules out a drop of this size"),
        "no_confirm": (SWITCH, "give no fresh trials to the cases that got worse"),
        "confirm_budget": ("TIMES", "the most fresh trials, as a multiple of the run's own"),
        "accepted": ("FILE", "the file that `agentgate accept` writes"),
        "early_stop": (SWITCH, "shuffle the cases; stop once a regression is certain"),
    },
    "paying less": {
        "reuse": ("DIR", "answer the agent's model requests from DIR, and add new ones to it"),
        "offline": (SWITCH, "with --gate-reuse: a request that is not held is an error"),
        "volatile": ("REGEX", "with --gate-reuse: text that may differ between requests"),
        "resume": (SWITCH, "continue the run in --gate-out, or the latest one"),
        "record": ("FILE", "record the agent's runs and the judge's replies"),
        "replay": ("FILE", "replay a recording; nothing is called and a miss is an error"),
        "regrade": ("FILE", "grade a recording's runs afresh; only the judge is called"),
        "no_cache": (SWITCH, "do not read or write the judge cache"),
        "cache_dir": ("DIR", "folder of the judge cache (default: .agentgate/cache)"),
        "max_calls": ("N", "stop before the judge is called more often than this"),
        "max_tokens": ("N", "stop before more tokens than this are used"),
        "max_cost": ("MONEY", "stop before the judge costs more than this"),
    },
    "the judge": {
        "judge": ("MODULE:NAME", "a judge object of your own, in place of a model's name"),
        "judge_model": ("NAME", "the judge's model"),
        "qualify": (SWITCH, "write the qualification of each judge that this run measures"),
        "qualifications": ("DIR", "folder of qualification records (default: qualifications)"),
        "require_qualified": (SWITCH, "pass only with a qualified judge"),
        "golden": ("FILE", "write the pairs that were judged rightly every time"),
        "review": ("FILE", "write doubtful cases, and a sample of the rest, for labelling"),
        "review_sample": ("N", "settled cases to put in the review file (default: 20)"),
    },
}
OPTIONS = {setting: about for group in GROUPS.values() for setting, about in group.items()}


def flag(setting: str) -> str:
    return setting.replace("_", "-")


def argparse_arguments(setting: str) -> dict[str, object]:
    """How `argparse` is to read a setting. Absent is None, so that the environment can speak."""
    metavar, summary = OPTIONS[setting]
    if metavar == SWITCH:
        return {"action": "store_true", "default": None, "help": summary}
    action = "append" if setting in REPEATABLE else "store"
    return {"action": action, "default": None, "metavar": metavar, "help": summary}
