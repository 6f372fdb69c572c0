import random

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import compile_condition, compile_expression
from imputers.expressions.tokenizer import quote_name, quote_string

NAN = np.nan
TABLE = imputers.as_table(
    pd.DataFrame(
        {
            "a": [1, 2, NAN, 0],
            "Solar.R": [10, NAN, 30, 40],
            "mass (kg)": [0.1, 0.2, 0.3, 0.4],
            "sex": ["male", "female", None, "male"],
            "twin": ["male", "male", "other", None],
            "size": pd.Categorical(["low", "high", "mid", None], ["low", "mid", "high"], ordered=True),
            "code": pd.Categorical([10, 20, 70, 20]),
            "ok": [True, False, True, False],
            "day": pd.to_datetime(["2024-01-31", "1969-12-31", None, "2024-03-01"]),
        }
    )
)


def evaluate_text(text, table=TABLE):
    return compile_expression(text, table.schema).evaluate(lambda index: table.values[:, index])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + 2 * Solar.R", [21, NAN, NAN, 80]),
        ("-a^2", [-1, -4, NAN, 0]),
        ("-2^a", [-2, -4, NAN, -1]),
        ("2^-a", [0.5, 0.25, NAN, 1]),
        ("a**3**2", [1, 512, NAN, 0]),
        ("8 - a - 1", [6, 5, NAN, 7]),
        ("a^0", [1, 1, NAN, 1]),
        ("1 / a", [1, 0.5, NAN, NAN]),
        ("1 / (1 / a)", [1, 2, NAN, NAN]),
        ("LOG(a)", [0, np.log(2), NAN, NAN]),
        ("round(a + 0.5)", [2, 3, NAN, 1]),
        ("mean(a, Solar.R, 1)", [4, NAN, NAN, 41 / 3]),
        ("`mass (kg)` + 0.2 = 0.3", [1, 0, 0, 0]),
        ("0 < a <= 1", [1, 0, NAN, 0]),
        ("a > 1 AND Solar.R > 35", [0, NAN, 0, 0]),
        ("a > 1 | Solar.R > 20", [0, 1, 1, 1]),
        ("not a = 1 and a <> 0", [0, 1, NAN, 0]),
        ("a in (0, 1)", [1, 0, NAN, 1]),
        ("a not in [-1, 2]", [1, 0, NAN, 1]),
        ("sex %in% c('male')", [1, 0, NAN, 1]),
        ("sex = Male", [1, 0, NAN, 1]),
        ("\u201cmale\u201d is not sex", [0, 1, NAN, 0]),
        ("sex = twin", [1, 0, NAN, NAN]),
        ('size >= "mid"', [0, 1, 1, NAN]),
        ("code = 20", [0, 1, 0, 1]),
        ("code > 15", [0, 1, 1, 1]),
        ("code / 10", [1, 2, 7, 2]),
        ("ok and a > 0", [1, 0, NAN, 0]),
        ("ok = TRUE", [1, 0, 1, 0]),
        ('day < "2024-02-01"', [1, 1, NAN, 0]),
        ("(day + 2) - day", [2, 2, NAN, 2]),
        ("year(day) * 100 + month(day)", [202401, 196912, NAN, 202403]),
        ("missing(sex)", [0, 0, 1, 0]),
        ("if(a > 0, a, Solar.R)", [1, 2, NAN, 40]),
    ],
)
def test_expression_evaluates_to_expected_values(text, expected):
    np.testing.assert_allclose(evaluate_text(text), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends where"),
        ("(a + 1", r"'\)' is expected"),
        ("solar.r > 1", "'solar.r'.*'Solar.R'"),
        ("mass (kg) > 1", "no function 'mass'"),
        ("sex = 'man'", "level 'man'"),
        ("sex + 1", "holds labels"),
        ("sex < 'male'", "holds labels"),
        ("day > '03/04/2025'", "year first"),
        ("day > 2024-01-01", "in quotes"),
        ("a and ok", "condition is expected"),
        ("1 + 1", "names no column"),
        ("a > 1e999", "too large"),
        ("__import__('os')", "no function"),
        ("a.__class__", "column 'a.__class__'"),
        ("(" * 500 + "a" + ")" * 500, "levels deep"),
        ("a" + "+a" * 1000, "levels deep"),
        ("a" * 5000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_error_message_names_the_cause(text, cause):
    with pytest.raises(InvalidParameterError, match=cause):
        evaluate_text(text)


def test_compile_condition_rejects_a_numeric_expression():
    assert compile_expression("a + 1", TABLE.schema).result_type == "number"
    with pytest.raises(InvalidParameterError):
        compile_condition("a + 1", TABLE.schema)


def test_expression_of_maximum_depth_evaluates():
    assert evaluate_text("a" + "+a" * 119)[0] == 120


@pytest.mark.parametrize(
    ("text", "expected"), [("a + Solar.R", (0, 1)), ("sum(a, a)", ()), ("a + Solar.R + 1", ())]
)
def test_summed_columns_are_set_only_for_a_sum_of_distinct_columns(text, expected):
    assert compile_expression(text, TABLE.schema).summed_columns == expected


@pytest.mark.parametrize("text", ["and", "TRUE", "2nd try", "a`b", 'say "hi"', "größe", "a~b + c", "x\ny"])
def test_any_name_and_label_can_be_quoted(text):
    table = imputers.as_table(pd.DataFrame({text: [text, "other"]}))
    assert evaluate_text(f"{quote_name(text)} = {quote_string(text)}", table).tolist() == [1, 0]


def test_random_text_evaluates_or_raises_invalid_parameter_error():
    rng = random.Random(0)
    atoms = ["a", "sex", "twin", "size", "code", "ok", "day", "`mass (kg)`", "'male'", "'mid'"]
    atoms += ["'2024-01-01'", "0", "-1", "1e308", "true", "nope", "''", "'99999-01-01'", "'nan'"]
    operators = ["+", "-", "*", "/", "%", "^", "=", "!=", "<", ">=", "and", "or", "in", "not in", "is"]
    prefixes = ["", "-", "not ", "round", "year", "month", "if", "missing", "sum", "log", "max"]

    def generate_text(depth):
        if not depth or rng.random() < 0.3:
            return rng.choice(atoms)
        if rng.random() < 0.6:
            return f"{generate_text(depth - 1)} {rng.choice(operators)} {generate_text(depth - 1)}"
        arguments = (generate_text(depth - 1) for _ in range(rng.choice([1, 1, 2, 3])))
        return f"{rng.choice(prefixes)}({', '.join(arguments)})"

    evaluated_count = 0
    for _ in range(6000):
        text = generate_text(3)
        if rng.random() < 0.3:
            index = rng.randrange(len(text))
            text = (
                text[:index] + rng.choice("()[],`'\"\\.\0\n\u00b2\u0663 ") + text[index + rng.randrange(2) :]
            )
        try:
            values = evaluate_text(text)
        except InvalidParameterError:
            continue
        assert values.shape == (4,), text
        assert not np.isinf(values).any(), text
        evaluated_count += 1
    assert evaluated_count > 300
