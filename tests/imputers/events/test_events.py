"""The Event base class, the Log, and the formatters of engine events and cell origins."""

import pkgutil
from functools import reduce
from importlib import import_module
from operator import add, or_

import msgspec
import numpy as np
import pytest

import imputers
import imputers.events
from imputers.events import Event, Log, TextEvent, Topic
from imputers.events.engine import (
    CellsSkippedByMethod,
    ColumnNotImputed,
    EmptyReason,
    FormulaMismatch,
    NotApplicableCells,
    SavedResultDiffers,
    UnseenLevels,
    ValuesClipped,
    VersionChange,
)
from imputers.events.origins import CellOrigin, OriginKind


class RowFlagged(Event, frozen=True):
    topic = Topic.CAUTION
    row_number: int

    def format_message(self):
        return f"Row {self.row_number} is flagged."

    def format_redacted_message(self):
        return "A row is flagged."


def test_log_keeps_one_event_with_the_last_count():
    log = Log([FormulaMismatch(column="a", count=1), UnseenLevels(column="a"), FormulaMismatch(column="b")])

    log.record_event(FormulaMismatch(column="a", count=np.intp(5)))

    assert list(log) == [
        FormulaMismatch(column="a", count=5),
        UnseenLevels(column="a"),
        FormulaMismatch(column="b"),
    ]
    assert type(next(iter(log)).count) is int


@pytest.mark.parametrize(("combine", "expected_count"), [(max, 3), (add, 5)])
def test_merge_combines_counts(combine, expected_count):
    log = Log([FormulaMismatch(count=3)])
    log.merge(Log([FormulaMismatch(count=2), UnseenLevels(count=1)]), combine)
    assert list(log) == [FormulaMismatch(count=expected_count), UnseenLevels(count=1)]


def test_redact_drops_identifying_fields():
    assert RowFlagged(17, column="a", count=1).redact() == TextEvent(
        Topic.CAUTION, "A row is flagged.", column="a", count=1
    )
    assert FormulaMismatch(column="a").redact() == FormulaMismatch(column="a")


@pytest.mark.parametrize("method", imputers.methods())
def test_events_of_a_result_round_trip_through_json(method, mixed):
    for module in pkgutil.iter_modules(imputers.events.__path__):
        import_module(f"imputers.events.{module.name}")
    event_union = reduce(or_, Event.__subclasses__())
    events = imputers.impute(mixed, method).events

    assert msgspec.json.decode(msgspec.json.encode(events), type=tuple[event_union, ...]) == events


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (TextEvent(Topic.CHOICE, "Text."), "Text."),
        (TextEvent(Topic.CHOICE, "Text.", count=1), "Text. (1 cell)"),
        (TextEvent(Topic.CHOICE, "Text.", column="age", count=1200), "age (1,200 cells): Text."),
        (ValuesClipped(0.0, True, 1), "Imputed values below 0 were raised to it."),
        (
            ValuesClipped(1.5, False, 3),
            "Imputed values above 1.5 were lowered to it, counting all 3 imputed datasets.",
        ),
        (NotApplicableCells(None), "Cells that do not apply stay empty."),
        (NotApplicableCells(0.0), "Cells that do not apply are given 0."),
        (
            SavedResultDiffers((VersionChange("numpy", "1.0", "2.0"),)),
            "The imputed values are not the same as when the project was saved. It was saved with numpy "
            "1.0 (now 2.0).",
        ),
    ],
)
def test_event_text(event, expected):
    assert str(event) == expected


def test_every_empty_reason_has_its_own_message():
    assert len({ColumnNotImputed(reason).message for reason in EmptyReason}) == len(EmptyReason)


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (CellOrigin(OriginKind.IMPUTED, method="pmm"), "filled by pmm"),
        (CellOrigin(OriginKind.DEDUCED, rule="rule 1: a = b"), "deduced by rule 1: a = b"),
        (CellOrigin(OriginKind.NOT_APPLICABLE, is_declared_missing=True), "declared missing, not applicable"),
        (
            CellOrigin(OriginKind.LEFT_EMPTY, reason=CellsSkippedByMethod("carry")),
            "left empty. carry does not impute these cells. Choose another method to impute them.",
        ),
    ],
)
def test_origin_text(origin, expected):
    assert str(origin) == expected
