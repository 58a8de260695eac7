"""Which keys have lost events to time, or are ahead of the rest, and how that is said."""

from collections import Counter
from collections.abc import Mapping

from stream_detector.config import Settings
from stream_detector.events.texts import show_key
from stream_detector.pipeline.wording import roughly
from stream_detector.text import count

_KEYS_NAMED = 3
_MOST_KEYS = 100_000


class _WorstKeys:
    """An amount for each key. Of very many keys, only those with the largest are kept."""

    def __init__(self) -> None:
        self._amounts: Counter[str] = Counter()
        self._is_cut = False

    def __bool__(self) -> bool:
        return bool(self._amounts)

    def _trim(self) -> None:
        if len(self._amounts) > 2 * _MOST_KEYS:
            self._amounts = Counter(dict(self._amounts.most_common(_MOST_KEYS)))
            self._is_cut = True

    def _listed(self, names: list[str]) -> str:
        others = len(self._amounts) - len(names)
        more = f" and {'over ' if self._is_cut else ''}{others:,} more" if others else ""
        return ", ".join(names) + more


class LateKeys(_WorstKeys):
    """Counts the events that were left out of their windows."""

    _events = 0

    def add(self, events: Mapping[str, int]) -> None:
        self._events += sum(events.values())
        self._amounts.update(events)
        self._trim()

    def warning(self, settings: Settings) -> str:
        worst = self._amounts.most_common(_KEYS_NAMED)
        named = self._listed([f"{show_key(key)} ({events:,})" for key, events in worst])
        whose = f" They are from {named}." if settings.input.key else ""
        cure = "set" if settings.input.grace is None else "raise"
        return (
            f"Left out of their windows: {count(self._events, 'event')} that came too late, "
            f"or with a wrong time.{whose} Check the senders' clocks; if they are slow to deliver, "
            f"{cure} input.grace."
        )


class SkewedKeys(_WorstKeys):
    """Keeps how far each key was last found to be ahead of most keys' times."""

    def add(self, seconds: Mapping[str, float]) -> None:
        for key, ahead in seconds.items():
            self._amounts[key] = round(ahead)
        self._trim()

    def warning(self) -> str:
        worst = self._amounts.most_common(_KEYS_NAMED)
        named = self._listed([f"{show_key(key)} by {roughly(ahead)}" for key, ahead in worst])
        return f"Ahead of most keys' times: {named}. Its clock is wrong, or the others are delayed."
