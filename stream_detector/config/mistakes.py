"""Pydantic's complaints about settings, in words that say what to change."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stream_detector.config.settings import Settings
from stream_detector.errors import did_you_mean


def first_mistake(error: ValidationError) -> str:
    """An unknown name goes before others, since it may well be their cause."""
    return _describe(min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden"))


def _describe(error: ErrorDetails) -> str:
    path = [part for part in error["loc"] if isinstance(part, str)]
    name = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"{name} is not a setting.{_suggest_setting(path)}"
    if name == "input.features" and error["type"] in ("missing", "too_short"):
        return (
            "input.features is not set. Name the fields to watch there or with --features, "
            "or let `stream-detector init` suggest them."
        )
    if error["type"] == "missing":
        return f"{name} is not set."
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = reason.replace("Tuple ", "").replace(" after validation", "")
    reason = reason.replace("a valid tuple", "a list").split(" or instance of")[0]
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
        reason += "." + did_you_mean(str(error["input"]), choices)
    return f"{name}{': ' if name else ''}{reason}{'' if reason[-1] in '.?' else '.'}"


def _suggest_setting(path: Sequence[str]) -> str:
    *tables, unknown = path
    section: type[BaseModel] = Settings
    for table in tables[:1] if tables[:1] == ["feature"] else tables:
        section = _section_in(section.model_fields[table].annotation)
    elsewhere = [
        f"{table}.{unknown}"
        for table, field in Settings.model_fields.items()
        if table != "feature" and unknown in _section_in(field.annotation).model_fields
    ]
    if elsewhere:
        return f' Did you mean "{elsewhere[0]}"?'
    return did_you_mean(unknown, section.model_fields)


def _section_in(annotation: Any) -> type[BaseModel]:
    candidates = (*get_args(annotation), annotation)
    return next(c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel))
