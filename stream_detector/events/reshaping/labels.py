"""An object of labels as one part of a key: {cpu=cpu0,host=web-1}."""

import msgspec

from stream_detector.config.input import ALL_MEMBERS, InputSettings
from stream_detector.events.json_table import NOT_JSON
from stream_detector.events.paths import leaves_of
from stream_detector.events.table import Column
from stream_detector.events.texts import join_labels, to_text
from stream_detector.patterns import matcher

_REMEMBERED_BYTES = 96 << 20
_BYTES_PER_ENTRY = 150


class LabelReader:
    """Equal labels give equal text, in whatever order they come. An empty one counts as absent."""

    def __init__(self, field: str, source: InputSettings) -> None:
        self._prefix = field.removesuffix(ALL_MEMBERS) + "."
        self._used = source.identifying_fields
        self._is_ignored = matcher([*source.ignore, *source.values])
        self._texts: dict[bytes | None, object] = {}
        self._bytes = 0

    def read(self, objects: Column) -> Column:
        """Given each row's JSON. None where there is none, and anything but an object as it is."""
        if self._bytes > _REMEMBERED_BYTES:
            self._texts, self._bytes = {}, 0
        written = [None if each is None else bytes(each) for each in objects]
        try:
            return list(map(self._texts.__getitem__, written))
        except KeyError:
            for json in set(written).difference(self._texts):
                self._texts[json] = json and self._text(json)
                self._bytes += _BYTES_PER_ENTRY + 2 * len(json or b"")
        return list(map(self._texts.__getitem__, written))

    def _text(self, json: bytes) -> object:
        try:
            labels = msgspec.json.decode(json)
        except NOT_JSON:
            return [json]  # which no key can be
        if not isinstance(labels, dict):
            return labels and [labels]
        texts = {
            name: _label(value)
            for name, value in leaves_of(labels)
            if (path := self._prefix + name) not in self._used and not self._is_ignored(path)
        }
        return join_labels({name: text for name, text in texts.items() if text})


def _label(value: object) -> str:
    """One that is too long stays so: it must refuse its key, and not be left out of it."""
    if isinstance(value, list):
        return msgspec.json.encode(value).decode()
    return to_text(value) or (value if isinstance(value, str) else "")
