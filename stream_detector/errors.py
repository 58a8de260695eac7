"""Failures that are reported in one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in settings or input. Says what was wrong, where, and what to do."""


class ServiceError(RuntimeError):
    """Something that the detector depends on, such as a broker, did not do its part."""


class TryAgainError(ServiceError):
    """A service is away for now. Nothing has changed, so the same call can be repeated."""


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that suggests the nearest known name, with a leading space, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    near = near or [path for path in by_folded if path.endswith(f".{name.casefold()}")]
    return f' Did you mean "{by_folded[near[0]]}"?' if near else ""
