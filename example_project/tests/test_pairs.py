import pytest
from pair_judge import better_strategy


@pytest.mark.dataset("datasets/strategy_pairs.yaml")
@pytest.mark.pairwise(judge=better_strategy)
@pytest.mark.gate(min_accuracy=0.8, min_position_consistency=0.9)
def test_strategy_judge():
    """Each pair is judged in both orders."""
