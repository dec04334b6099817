"""What a case's text may show in JUnit, a pull request's comment or a job's summary."""

from collections.abc import Callable

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.pii import find_pii, mask_pii
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import CaseRecord

# Fewer characters of a number or an address than this, left by a cut, tell nobody anything.
_HARMLESS = 4


def shareable(case: CaseRecord | None) -> Callable[[str], str]:
    """Masks secrets and escapes; and the case's personal data, if a rule caught some."""
    trials = [t for tried in (*case.attempts, case.trials) for t in tried] if case else []
    if not (case and any(rule.caught_pii for trial in trials for rule in trial.rules)):
        return lambda text: printable(redact(text))
    steps = [step.content for trial in trials if trial.run for step in trial.run.steps]
    masks = {
        text[found.start : found.end]: f"[{found.kind}]"
        for text in (as_text(case.input), *steps)
        for found in find_pii(text)
    }

    def masked(text: str) -> str:
        text = redact(text)
        for data, mask in masks.items():
            text = text.replace(data, mask)
            # pytest and the gate both shorten a long text with "...", even within a number.
            for size in range(len(data) - 1, _HARMLESS, -1):
                text = text.replace(f"{data[:size]}...", f"{mask}...")
                text = text.replace(f"...{data[-size:]}", f"...{mask}")
        return printable(mask_pii(text))

    return masked
