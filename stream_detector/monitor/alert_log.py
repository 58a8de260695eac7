"""Log lines for what has been committed. However much happens, they stay few."""

import logging
import math

from stream_detector.config import Settings
from stream_detector.events.table import Reason
from stream_detector.monitor.tally import Tally

log = logging.getLogger(__name__)

_ALERTS_A_MINUTE = 10
_REJECTS_REPEAT_SECONDS = 3600.0


class AlertLog:
    """Logs ten alerts a minute at most, and one reject an hour for each reason."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._minute_ends, self._alerts = -math.inf, 0
        self._rejects_due: dict[Reason, float] = {}

    def take(self, tally: Tally, now: float) -> None:
        self.review(now)
        for alert in tally.alerts:
            if alert.notice.explanation is not None and not alert.notice.opens:
                continue  # a further anomaly of an open incident
            if not self._alerts:
                self._minute_ends = now + 60
            self._alerts += 1
            if self._alerts <= _ALERTS_A_MINUTE:
                kind, fields = alert.notice.kind, alert.fields
                name = fields["id"]
                title = kind.capitalize() + (f" on {alert.key}" if alert.key else "")
                details = {"details": {"alert": name, "kind": kind, "key": fields["key"]}}
                log.info("%s: %s (%s).", title, fields["summary"], name, extra=details)
        for reason, detail in tally.details.items():
            if now >= self._rejects_due.get(reason, now):
                self._rejects_due[reason] = now + _REJECTS_REPEAT_SECONDS
                message = 'Rejected a record as %s: %s. All rejects are in "%s".'
                topic, extra = self._settings.dead_letters_topic, {"details": {"reason": reason}}
                log.warning(message, reason, detail.rstrip("."), topic, extra=extra)

    def review(self, now: float) -> None:
        if now < self._minute_ends:
            return
        if (unsaid := self._alerts - _ALERTS_A_MINUTE) > 0:
            topic = self._settings.alerts_topic
            log.info('%s more alerts in that minute are only in "%s".', f"{unsaid:,}", topic)
        self._alerts = 0
