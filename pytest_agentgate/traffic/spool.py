"""Moved to `common.spool`."""

from pytest_agentgate.common import spool
from pytest_agentgate.model.case import Case

Spool = spool.Spool[Case]
