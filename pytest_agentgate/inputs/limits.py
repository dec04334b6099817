"""How large an input may be. The docs list each limit."""

from pytest_agentgate.common.errors import UsageError

MB = 1024 * 1024
# A file that is held in memory whole. JSONL, CSV and JSON arrays are streamed and have no limit.
MAX_FILE = 64 * MB
# One line of JSONL or CSV.
MAX_LINE = 32 * MB
MAX_DEPTH = 200
# What YAML aliases may add to a file, with `VALUE_SIZE` for each value beside its text.
MAX_ALIASED = 64 * MB
VALUE_SIZE = 32
MAX_UNPACKED = 256 * MB
# The rectangle from A1 to a sheet's last row and column.
MAX_CELLS = 10_000_000
# All that an agent says and does in one trial.
MAX_RUN_CHARACTERS = 32_000_000


def too_large(where: object, what: str, limit: int, remedy: str) -> UsageError:
    return UsageError(f"{where}: {what} is over the limit of {limit // MB} MB; {remedy}")


def too_deep(where: object) -> UsageError:
    return UsageError(f"{where}: values are nested more than {MAX_DEPTH} levels deep; flatten them")
