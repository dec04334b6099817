"""What a user may set about mining. Each field is a flag of `agentgate mine`."""

from typing import Annotated

from pydantic import Field

from pytest_agentgate.common.validation import Spec


class Options(Spec):
    holdout: Annotated[float, Field(gt=0, le=0.5, description="share of inputs held out")] = 0.2
    folds: Annotated[int, Field(ge=2, le=20, description="folds of the cross-validation")] = 5
    resamples: Annotated[int, Field(ge=20, le=2000, description="bootstrap resamples")] = 200
    min_frequency: Annotated[
        float, Field(ge=0.5, le=1, description="share of resamples that must pick a stable rule")
    ] = 0.5
    max_rules: Annotated[int, Field(ge=1, le=30, description="most rules in the rubric")] = 8
    samples: Annotated[
        int, Field(ge=0, le=40, description="calls that ask the model for candidates")
    ] = 6
    per_sample: Annotated[int, Field(ge=1, le=50, description="candidates asked for in each")] = 8
    rules_per_call: Annotated[int, Field(ge=1, le=100, description="rules judged in a call")] = 25
