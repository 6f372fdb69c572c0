"""Conversion between lesson settings and URL query parameters. Only a control's own values are accepted."""

from collections.abc import Mapping
from typing import Any

from imputers.lessons.base import Control, MultiChoice

MAX_SEED = 999_999


def to_query(lesson_name: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """Encode all settings, defaults included, so that a change of a default cannot change a link's figure."""
    encoded = {
        name: ",".join(value) if isinstance(value, tuple | list) else str(value)
        for name, value in settings.items()
    }
    return {"lesson": lesson_name, **encoded}


def parse_setting(query: Mapping[str, str], control: Control) -> Any:
    """Return the control's value in `query`: its default if absent, and None if invalid."""
    if control.name not in query:
        return control.default
    text = query[control.name]
    if isinstance(control, MultiChoice):
        selected = tuple(dict.fromkeys(filter(None, text.split(","))))
        return (
            selected
            if len(selected) <= control.max_selections and control.options.keys() >= set(selected)
            else None
        )
    return next((value for value in control.values if str(value) == text), None)


def parse_seed(query: Mapping[str, str]) -> int | None:
    text = query.get("seed", "1")
    return int(text) if text.isdecimal() and len(text) <= len(str(MAX_SEED)) else None
