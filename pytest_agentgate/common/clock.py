"""A clock that goes on when a test freezes or patches `time`."""

import time
from functools import partial

# freezegun replaces every module attribute that is `time.monotonic`, but does not look in here.
monotonic = partial(time.monotonic)
