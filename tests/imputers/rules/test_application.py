import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imputers
from imputers import Between, Lookup, Total, When
from imputers.errors import InvalidParameterError
from imputers.events import Topic
from imputers.events.rules import DeductionOutOfBounds, RuleViolation, ValuesDeduced
from imputers.rules.application import apply_rules
from imputers.rules.evaluation import Support

NAN = np.nan


def make_table(**columns):
    return imputers.as_table(pd.DataFrame(columns))


def deduce_column(table, name, *rules):
    return [None if pd.isna(cell) else cell for cell in apply_rules(table, rules).table.frame[name]]


def get_cautions(table, *rules):
    return [event for event in apply_rules(table, rules).events if event.topic == Topic.CAUTION]


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, NAN])] * 2), min_size=1, max_size=14), st.randoms())
def test_between_matches_forward_and_backward_fill(rows, random):
    frame = pd.DataFrame(rows, columns=["person", "x"], dtype=float)
    frame["year"] = random.sample(range(len(frame)), len(frame))
    groups = frame.sort_values("year").groupby("person")["x"]
    expected = frame["x"].fillna(groups.ffill().where(groups.ffill() == groups.bfill()))

    deduction = apply_rules(imputers.as_table(frame), [Between("x", ("person",), "year")])

    pd.testing.assert_series_equal(deduction.table.frame["x"], expected)


def test_lookup_deduces_only_keys_that_reach_the_agreement():
    table = make_table(title=[*"MMMMMDDDX"], sex=["m", "m", "m", "f", None, "m", "f", None, None])
    inexact_rule = Lookup("sex", ("title",), 0.75)

    sexes = deduce_column(table, "sex", inexact_rule)

    assert (sexes[4], sexes[7], sexes[8]) == ("m", None, None)
    assert deduce_column(table, "sex", Lookup("sex", ("title",)))[4] is None
    assert apply_rules(table, [inexact_rule]).applications[0].support == Support(3, 6)


def test_lookup_on_two_keys_ignores_rows_with_a_missing_key():
    table = make_table(a=[1, 1, 1, NAN, NAN], b=[1, 2, 2, 1, 1], x=[5, 6, NAN, 7, NAN])
    assert deduce_column(table, "x", Lookup("x", ("a", "b"))) == [5, 6, 6, 7, None]


def test_total_deduces_a_single_part_and_parts_of_a_zero_remainder():
    table = make_table(a=[NAN, 1.1, NAN, NAN, NAN], b=[1.1, 2.2, NAN, NAN, 9], t=[3.3, NAN, 0, 5, 4])
    rule = Total("t", ("a", "b"))

    assert deduce_column(table, "a", rule) == [2.2, 1.1, 0, None, None]
    assert deduce_column(table, "t", rule)[1] == 3.3
    assert get_cautions(table, rule) == [DeductionOutOfBounds(1, "t", str(rule), column="a", count=1)]
    assert deduce_column(table.declare("a", bounds=(-10, None)), "a", rule) == [2.2, 1.1, None, None, -5]


def test_derived_sum_deduces_a_single_part():
    table = make_table(a=[NAN, 1], b=[1, 2], t=[3, 3]).declare("t", derived="a + b")

    (event,) = apply_rules(table, []).events

    assert deduce_column(table, "a") == [2, 1]
    assert isinstance(event, ValuesDeduced)
    assert (event.rule_number, event.rule_column, event.column, event.count) == (None, "t", "a", 1)


def test_rules_run_to_a_fixed_point_and_the_earlier_takes_precedence():
    table = make_table(a=[1, 0], b=[NAN, 5], c=[NAN, 5])
    rules = When("c", "b = 2", 3), When("b", "a = 1", 2), When("b", "a > 0", 9)

    (violation,) = get_cautions(table, *rules)

    assert deduce_column(table, "c", *rules) == [3, 5]
    assert isinstance(violation, RuleViolation)
    assert (violation.rule_number, violation.row_numbers, violation.is_observed) == (3, (1,), False)


def test_observed_violations_are_kept_and_counted():
    table = make_table(a=[1] * 7, b=[5] * 7)
    rule = When("b", "a = 1", 2)

    (violation,) = get_cautions(table, rule)

    assert deduce_column(table, "b", rule) == [5] * 7
    assert (violation.row_numbers, violation.count, violation.is_observed) == ((1, 2, 3, 4, 5), 7, True)


def test_inexact_lookup_runs_after_exact_rules():
    table = make_table(key=[1, 1, 1], other=[0, 0, 1], x=[5, 5, NAN])
    assert deduce_column(table, "x", Lookup("x", ("key",), 0.9), When("x", "other = 1", 7)) == [5, 5, 7]


def test_not_applicable_cell_is_not_deduced_but_its_declared_value_is_read():
    table = make_table(drinks=["no", "yes", None], beer=[NAN] * 3, tea=[2, 2, 2], total=[NAN, 5, 5])
    table = table.declare("beer", not_applicable='drinks = "no"', not_applicable_value=0)
    rule = Total("total", ("beer", "tea"))

    assert deduce_column(table, "beer", rule) == [None, 3, None]
    assert deduce_column(table, "total", rule) == [2, 5, 5]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (Lookup("x", ("x",)), "twice"),
        (Total("x", ("y", "label")), "must be numbers"),
        (When("label", "x > 0", "c"), "level 'c'"),
        (When("x", "y", 1), "condition is expected"),
        (Between("z"), "column 'z'"),
    ],
)
def test_invalid_rule_error_names_the_rule_and_the_cause(rule, cause):
    with pytest.raises(InvalidParameterError, match=f"Rule 1 .*{cause}"):
        apply_rules(make_table(x=[1, NAN], y=[1, 2], label=["a", "b"]), [rule])


@pytest.mark.parametrize("method_name", ["auto", "mean", "pmm", "knn", "em"])
def test_total_holds_after_imputation(cases, method_name):
    rule = Total("total", ("part_a", "part_b", "part_c"))

    result = imputers.impute(imputers.read(cases / "derived_total.csv"), method_name, rules=[rule])

    completed = result.completed()
    np.testing.assert_allclose(completed[list(rule.parts)].sum(axis=1), completed["total"])
    assert (completed["total"][15], completed["part_a"][11]) == (35, 3)
    assert result.origins()["part_a"][11].startswith("deduced by rule 1")


def test_serialised_recipe_with_rules_reproduces_the_cells(cases):
    table = imputers.read(cases / "derived_total.csv")
    result = imputers.impute(table, rules=[Total("total", ("part_a", "part_b", "part_c"))])

    reproduced = imputers.run(table, imputers.Recipe.from_json(result.recipe.to_json()))

    pd.testing.assert_frame_equal(reproduced.completed(), result.completed())


def test_imputed_derived_values_satisfy_their_formula(shared):
    table = imputers.read(shared / "data/boys.csv").declare("bmi", derived="wgt / (hgt / 100)^2")

    imputed_rows = imputers.impute(table, iterations=3).completed()[table.frame["bmi"].isna()]

    assert len(imputed_rows) == 21
    np.testing.assert_allclose(imputed_rows["bmi"], imputed_rows["wgt"] / (imputed_rows["hgt"] / 100) ** 2)


@pytest.mark.parametrize("not_applicable_value", [None, 0])
def test_condition_is_reevaluated_after_its_input_is_imputed(not_applicable_value):
    rng = np.random.default_rng(0)
    sex, births = rng.choice(["m", "f"], 200).astype(object), rng.integers(1, 5, 200).astype(float)
    births[(sex == "m") | (rng.random(200) < 0.2)] = NAN
    sex[:40] = None
    table = make_table(sex=sex, births=births, age=rng.normal(40, 5, 200))
    table = table.declare("births", not_applicable='sex = "m"', not_applicable_value=not_applicable_value)

    completed = imputers.impute(table).completed()

    male_births = completed["births"][completed["sex"] == "m"]
    assert (male_births.isna() if not_applicable_value is None else male_births == 0).all()
    assert (completed["births"][completed["sex"] == "f"] >= 1).all()


def test_new_rows_use_the_mapping_of_the_training_rows():
    table = make_table(code=[*"aabbb"], city=["A", "A", "B", "B", "B"])
    fitted = imputers.fit(table, imputers.Recipe(method="mode", rules=(Lookup("city", ("code",)),)))
    new_rows = pd.DataFrame({"code": ["a", "a"], "city": ["B", None]})

    assert fitted.fill(new_rows).completed()["city"].tolist() == ["B", "A"]
