"""Patterns of names and texts: * stands for any text, and ? for any one character."""

import fnmatch
import re
from collections.abc import Callable, Iterable


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Gives something true for a text that one of the patterns matches whole."""
    translated = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
    return re.compile("|".join(translated) or "(?!)").match


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern
