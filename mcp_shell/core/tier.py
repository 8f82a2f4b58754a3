"""The isolation tiers."""

from enum import StrEnum


class Tier(StrEnum):
    """How the sandbox keeps a command from changing the user's files or reaching the network."""

    NAMESPACES = "namespaces"
    """A command gets private equivalents: a copy-on-write project, /tmp, a home and a loopback."""
    ACCESS_CONTROL = "access-control"
    """The kernel denies the operation."""
