"""Events: typed records of each choice, fallback and adjustment, and the log that collects them.

An event holds data. Its subclass, in one of this package's modules, formats the message.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import Self

import msgspec

from imputers.formatting import format_count

type Progress = Callable[[float, str], None]
"""A callback that receives the completed fraction (0 to 1) and a description of the current step."""


def ignore_progress(fraction: float, description: str) -> None:
    """The `Progress` callback that does nothing."""


class Topic(StrEnum):
    """The category under which an event is listed."""

    READING = "reading"
    CHOICE = "choice"
    DEDUCED = "deduced"
    PREDICTORS = "predictors"
    FALLBACK = "fallback"
    ADJUSTED = "adjusted"
    LEFT_EMPTY = "left empty"
    RESHAPED = "reshaped"
    CONVERGENCE = "convergence"
    CAUTION = "caution"


class Event(msgspec.Struct, frozen=True, kw_only=True, tag=True, tag_field="event"):
    """One fact about a read or a run.

    A subclass sets `topic`, adds fields of built-in immutable types, and implements `format_message`.
    """

    column: str | None = None
    """The column's name; None if the event concerns the whole table."""
    count: int | None = None
    """The number of affected cells."""

    @property
    def topic(self) -> Topic:
        raise NotImplementedError

    @property
    def message(self) -> str:
        """The description, without `column` and `count`."""
        return self.format_message()

    def format_message(self) -> str:
        raise NotImplementedError

    def format_redacted_message(self) -> str:
        """Format the message without row numbers and cell contents. Override if it has either."""
        return self.format_message()

    def redact(self) -> Event:
        """Return an event that holds nothing that could identify a row."""
        text = self.format_redacted_message()
        if text == self.message:
            return self
        return TextEvent(self.topic, text, column=self.column, count=self.count)

    def with_count(self, count: int | None) -> Self:
        return msgspec.structs.replace(self, count=count)

    def __str__(self) -> str:
        cells = "" if self.count is None else f" ({format_count(self.count, 'cell')})"
        return self.message + cells if self.column is None else f"{self.column}{cells}: {self.message}"


class TextEvent(Event, frozen=True):
    """Free text: a third-party method's `task.note` or `block.note`, or a redacted event."""

    topic: Topic
    text: str

    def format_message(self) -> str:
        return self.text


class Log:
    """Collects events in order. An event that recurs, as across iterations or groups, is kept once."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        # The key has the message and not the fields, or a field that the message omits or rounds would
        # produce duplicate lines.
        self._events: dict[tuple[Topic, str | None, str], Event] = {}
        for event in events:
            self.record_event(event)

    def record_event(self, event: Event) -> None:
        """Add `event`. If it recurs, it keeps its position and takes the new count."""
        if event.count is not None:
            event = event.with_count(int(event.count))
        self._events[event.topic, event.column, event.message] = event

    def merge(self, other: Log, combine: Callable[[int, int], int] = max) -> None:
        """Add the events of `other`. `combine` reduces the two counts of an event that both logs have."""
        for key, event in other._events.items():
            existing = self._events.get(key)
            if existing is not None and existing.count is not None and event.count is not None:
                event = event.with_count(combine(existing.count, event.count))
            self._events[key] = event

    def __iter__(self) -> Iterator[Event]:
        return iter(tuple(self._events.values()))
