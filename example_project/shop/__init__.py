"""Two small agents for a made-up shop. Both are plain code, so they need no model."""

import os

FAULTS = ("wrong_argument", "stale_policy", "bad_tradeoff", "biased_judge")


def planted(fault: str) -> bool:
    """Whether SHOP_FAULT asks for this regression."""
    chosen = os.environ.get("SHOP_FAULT")
    if chosen and chosen not in FAULTS:
        raise ValueError(f"SHOP_FAULT must be one of {', '.join(FAULTS)}")
    return chosen == fault
