"""The formatters of the method events whose wording depends on their fields."""

import pytest

from imputers.events.fallbacks import SimpleMethodFallback
from imputers.events.methods import ColumnsUnpredictable, SequenceNotImputed, TrainingRowsSampled
from imputers.events.reshaping import SparseColumnsDropped


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (
            SimpleMethodFallback("mean", observed_count=1, is_constant=False, column="age", count=9),
            "age (9 cells): No model can be fitted to 1 observed value, so it is imputed by mean.",
        ),
        (
            SimpleMethodFallback("random", observed_count=8, is_constant=True),
            "Its observed values are all the same, so it is imputed by random.",
        ),
        (
            ColumnsUnpredictable(is_stochastic=True, column="age"),
            "age: No other column predicts it, so its imputed values are random draws around its average.",
        ),
        (
            ColumnsUnpredictable(is_stochastic=False, column_count=60),
            "No other column predicts 60 of the columns, so their imputed values are close to their average.",
        ),
        (
            TrainingRowsSampled("forest", 10_000, "most_rows", is_per_tree=True),
            "Each tree of forest was fitted to a random sample of 10,000 rows. Increase most_rows to use "
            "more.",
        ),
        (
            SequenceNotImputed(
                lacks_neighbour=True,
                needs_both_neighbours=False,
                exceeded_run_length=2,
                has_unknown_position=False,
            ),
            "Not imputed where there is no value to carry, or where the run of missing values is longer "
            "than 2.",
        ),
        (SparseColumnsDropped(("a",), 0.5), "Dropped 1 column more than 50% missing: 'a'."),
        (SparseColumnsDropped((), 0.5), "Dropped 0 columns more than 50% missing."),
    ],
)
def test_event_is_formatted_from_its_fields(event, expected):
    assert str(event) == expected
