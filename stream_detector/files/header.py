"""Finds the separator and the header of delimited text, below any title."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import NamedTuple

from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.plan import FieldPlan
from stream_detector.files.records import MAX_DISCOVERED_FIELDS
from stream_detector.files.streams import FileError
from stream_detector.files.text import wrong_encoding

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 100
_FIELDS_COMMENT = re.compile(r"#fields:?\s(.*)", re.IGNORECASE)
_NOT_A_NAME = re.compile(r"[\W\d]*(\d[eET][\W\d]+Z?)?")  # nothing, a number or a date


class Header(NamedTuple):
    """The line that names the columns."""

    separator: str
    names: list[str]
    lines: int  # up to its end
    is_comment: bool = False  # as in the logs of IIS and Zeek


class _HeaderGuess(NamedTuple):
    """The likeliest header for one separator. Its first three fields rank it among the others."""

    matches: int  # names that are wanted
    plausible: bool
    rows_like_it: int
    header: Header
    sound: bool = False  # most rows below it have its width


def fold(name: str) -> str:
    """Letter case, spaces and underscores do not tell two columns apart."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_header(start: bytes, fields: Collection[str]) -> Header:
    """`start` is the start of the text, and `fields` are names that the header should have."""
    lines = [line.decode(errors="replace") + "\n" for line in start.split(b"\n", 10_000)[:-1]]
    if "\0" in "".join(lines[:1]):
        raise FileError("it is not CSV, TSV, JSON or Parquet, or its input.encoding is not set.")
    if header := _header_in_comment(lines):
        return header
    wanted = set(map(fold, fields))
    guesses = [_best_row(lines, separator, wanted) for separator in _SEPARATORS]
    best = max(guesses, key=lambda guess: guess[:3])
    # Spaces are common within cells, so they separate only where nothing else will do.
    spaced = _best_row(lines, " ", wanted)
    if wanted:
        return (spaced if spaced.matches > best.matches and spaced.sound else best).header
    return (spaced if spaced.sound and not best.plausible else best).header


def _header_in_comment(lines: list[str]) -> Header | None:
    """From a line such as "#Fields: date time", among the comments that begin a log."""
    comments = list(takewhile(lambda line: line.startswith("#") or line.isspace(), lines))
    for number, line in enumerate(comments, 1):
        if (names := _named_in_comment(line)) and "," not in line:
            separator = "\t" if "\t" in "".join(lines[len(comments) :][:1]) else " "
            return Header(separator, names, number, is_comment=True)
    return None


def _named_in_comment(line: str) -> list[str]:
    return listing[1].split() if (listing := _FIELDS_COMMENT.match(line)) else []


def without_comments(block: bytes, header: Header) -> bytes:
    """Their lines are left empty. A server writes its header again at each start."""

    def check(comment: re.Match[bytes]) -> bytes:
        if _named_in_comment(comment[0].decode(errors="replace")) not in ([], header.names):
            raise FileError("a later #Fields line names other columns. Split the file there.")
        return b""

    return re.sub(rb"(?m)^#.*", check, block)


def _best_row(lines: list[str], separator: str, wanted: set[str]) -> _HeaderGuess:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Header] = []
    with suppress(csv.Error):  # a huge cell ends the search
        for cells in islice(filter(lambda row: "".join(row).strip(), reader), 2 * _ROWS_SEARCHED):
            names = [" ".join(cell.split()) for cell in cells]
            names[0] = re.sub(r"^# (?=\S)", "", names[0])  # as numpy.savetxt writes it
            rows.append(Header(separator, names, reader.line_num))
    if not rows:
        return _HeaderGuess(0, False, 0, Header(separator, [], 0))
    usual = Counter(len(row.names) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    for row in rows:
        if row.names[0] == "#" and len(row.names) == usual + 1:  # a comment, and not a column
            del row.names[0]

    def fits(row: Header) -> bool:
        return min(len(row.names), usual) > 1 and not any(row.names[usual:])

    def merit(row: Header) -> tuple[int, bool, int]:
        names = {name for name in row.names if not _NOT_A_NAME.fullmatch(name)}
        return len(wanted.intersection(map(fold, row.names))), fits(row), len(names)

    best = max(rows[:_ROWS_SEARCHED], key=merit)
    matches, fitting, named = merit(best)
    alike = sum(len(row.names) == len(best.names) for row in rows if row.lines >= best.lines)
    # Only the header's own line may end in a separator.
    while len(best.names) > usual and not best.names[-1]:
        best.names.pop()
    sound = fitting and len(best.names) == usual
    return _HeaderGuess(matches, fitting and named > 0, alike, best, sound)


def find_columns(names: Sequence[str], plan: FieldPlan) -> dict[str, int]:
    """Each wanted field's index among `names`."""
    if not plan.fields:
        once = Counter(names)
        usable = [(name, i) for i, name in enumerate(names) if name and once[name] == 1]
        return dict(usable[:MAX_DISCOVERED_FIELDS])
    folded = list(map(fold, names))
    columns = {}
    for field, setting in plan.fields.items():
        found = [i for i, name in enumerate(names) if name == field]
        found = found or [i for i, name in enumerate(folded) if name == fold(field)]
        if len(found) > 1:
            raise FileError(f'{setting} names "{field}", but {len(found)} columns have that name.')
        if not found and not field.isascii() and "\ufffd" in "".join(names):
            raise wrong_encoding(plan.input.encoding)
        if not found:
            check_named(names)
            known = [name[:60] for name in names if name]
            raise FileError(absent_field_message(setting, field, known))
        columns[field] = found[0]
    return columns


def check_named(names: Sequence[str]) -> None:
    if all(map(_NOT_A_NAME.fullmatch, names)):
        raise FileError("it has no header. Add a first line that names the columns.")
