"""Importing a module registers its checks. Those that mostly wait come first, so that others run meanwhile."""

from suite.checks import (  # noqa: F401
    staying, engine, protocol, composition, groups, lifecycle, network, credentials, ssh, volumes, host_mounts,
    context, skills, git, platform, registry)
from suite.trial import CHECKS

ALL = CHECKS
