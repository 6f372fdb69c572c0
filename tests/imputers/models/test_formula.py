import pickle
from contextlib import suppress
from string import printable

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from imputers import GaplensError, Regression, as_table
from imputers.errors import InvalidParameterError
from imputers.models import formula_parser as syntax
from imputers.models.formula import compose_formula, format_term, parse_formula

SPECIAL_NAMES = ["weight (kg)", "a+b", "x:y", "2020", "50%", "if", "größe", "a ~ b", "Solar.R", "it's"]
SPECIAL_NAMES += ["log(x)", "1", "."]
NAME_STRATEGY = st.one_of(
    st.sampled_from(SPECIAL_NAMES), st.text("ab01 .`'\"\\()~+*:^,=-CIQé\n$", min_size=1, max_size=6)
).filter(str.strip)


@pytest.fixture(scope="module")
def schema(complete_frame):
    return as_table(complete_frame).schema


def test_syntax_tree_follows_operator_precedence():
    x, z = syntax.ColumnNode("x"), syntax.ColumnNode("z")
    crossing = syntax.CrossingNode((x, syntax.InteractionNode((z, syntax.PowerNode(x, 2)))))

    tree = syntax.parse_formula_syntax("y ~ x * z:x^2 - z - 1", ["x", "y", "z"])

    assert tree.outcome == syntax.ColumnNode("y")
    assert tree.terms.operands == (crossing, syntax.RemovalNode(z), syntax.InterceptNode(is_present=False))


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("y ~ x + z + x", "Intercept x z"),
        ("y ~ x * group", "Intercept x group x:group"),
        ("y ~ (x + z + years)^2 - z:x", "Intercept x z years x:years z:years"),
        ("y ~ x + x^2", "Intercept x I(x^2)"),
        ("y ~ 0 + x", "x"),
        ("y ~ x - 1", "x"),
        ("y ~ 1", "Intercept"),
        ("log(years) ~ . - ill - clinic - visits", "Intercept y x z group"),
        ("visits ~ np.log(years) + offset(log(years)) + Q('x')", "Intercept np.log(years) x"),
        ("y ~ C(group, Treatment(reference='b')) + factor(clinic)", "Intercept group clinic"),
    ],
)
def test_formula_expands_to_terms(schema, text, expected_terms):
    assert [format_term(term) for term in parse_formula(text, schema).terms] == expected_terms.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y", "no '~'"),
        ("y ~", "ends where"),
        ("~ x", "expected before"),
        ("y ~ yeers", "years"),
        ("y ~ y + x", "both sides"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ (x + z", "closing parenthesis"),
        ("y ~ log(x", "not closed"),
        ("y ~ x^0.5", "integer"),
        ("y ~ C(group, ref='d')", "'d'"),
        ("y ~ " + "(" * 100 + "x" + ")" * 100, "deep"),
        ("y ~ " + "(" * 100_000, "longer than"),
        ("y ~ " + "*".join(f"I(x^{k})" for k in range(40)), "more than 500 terms"),
        ("y ~ (" + "+".join(f"I(x^{k})" for k in range(60)) + ")^9", "more than 500 terms"),
        (None, "must be a string"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_error_message_names_the_cause(schema, text, cause):
    with pytest.raises(InvalidParameterError, match=cause):
        parse_formula(text, schema)


@pytest.mark.parametrize(
    "term", ["I(open('{}', 'w'))", "open('{}', 'w')", "I(x.tofile('{}'))", "I(x.__class__)"]
)
def test_python_code_is_rejected_and_not_run(schema, term, tmp_path):
    with pytest.raises(InvalidParameterError):
        parse_formula("y ~ " + term.format(tmp_path / "output"), schema)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_special_names_need_no_quotes(name, complete_frame):
    schema = as_table(complete_frame[["y", "z", "years"]].assign(**{name: complete_frame["x"]})).schema

    assert parse_formula(f"y ~ {name} + z", schema).columns == (0, 3, 1)
    assert parse_formula(f"{name} ~ z", schema).columns == (3, 1)


@settings(max_examples=60, phases=[Phase.generate])
@given(st.lists(NAME_STRATEGY, min_size=6, max_size=6, unique_by=str.strip))
def test_estimates_are_invariant_to_names_and_labels(complete_frame, make_datasets, names):
    def fit_composed_formula(frame, reference_level):
        schema = as_table(frame).schema
        y, x, group = schema.names
        formula = compose_formula(
            schema, y, [x, group], references={group: reference_level}, squares=[x], interactions=[(x, group)]
        )
        return np.sort(Regression(formula).fit(make_datasets(frame)).table["estimate"])

    frame = complete_frame[["y", "x", "group"]]
    labels = [f"g{name}g" for name in names[3:]]
    renamed_frame = frame.replace({"group": dict(zip("abc", labels, strict=True))}).set_axis(
        names[:3], axis=1
    )

    assert fit_composed_formula(renamed_frame, labels[1]) == pytest.approx(fit_composed_formula(frame, "b"))


@pytest.mark.parametrize("other_name", ["x + z", "x:z", "z^2", "y ~ x"])
def test_composed_formula_never_spells_another_column(complete_frame, other_name):
    schema = as_table(complete_frame[["y", "x", "z"]].assign(**{other_name: complete_frame["years"]})).schema

    text = compose_formula(schema, "y", ["x", "z"], squares=["z"], interactions=[("x", "z")])

    formula = parse_formula(text, schema)
    assert (formula.columns, len(formula.terms)) == ((0, 1, 2), 5)


def test_random_formula_fits_or_raises_gaplens_error(complete_frame, make_datasets):
    rng, datasets = np.random.default_rng(0), make_datasets(complete_frame.head(60))
    names = ["x", "z", "group", "years", "visits", "ill"]
    tokens = [*names * 4, *"++++**::-^~(),.01 2`'\"/=<", "I(", "C(", "log(", "offset(", "Q(", "ref=", "'a'"]
    tokens += [")", ")", "==", "1e999", "\x00", "exp(", "np.", "Treatment("]
    fitted_count = 0
    for _ in range(4000):
        left, right = ("".join(rng.choice(tokens, rng.integers(1, length_limit))) for length_limit in (4, 8))
        with suppress(GaplensError):
            Regression(f"{left if rng.random() < 0.2 else 'y'} ~ {right}").fit(datasets)
            fitted_count += 1
    assert fitted_count > 100


@given(st.text(printable + "é×\u2060", max_size=30))
def test_any_text_parses_or_raises_an_error_that_quotes_it(schema, text):
    try:
        assert parse_formula(f"y ~ {text}", schema).terms
    except InvalidParameterError as error:
        assert f"'y ~ {text}'" in str(error)


def test_formula_with_an_expression_survives_pickling(complete_frame, schema):
    (_, (variable,)) = pickle.loads(pickle.dumps(parse_formula("y ~ log(years)", schema))).terms

    values = variable.evaluate(lambda index: complete_frame.iloc[:, index].to_numpy())

    np.testing.assert_allclose(values, np.log(complete_frame["years"]))
