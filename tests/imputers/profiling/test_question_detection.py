import json
import shlex

import msgspec
import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.questions import Question, QuestionType
from imputers.workflows.loading import answer_questions

IDENTIFIERS = [
    "date_order",
    "disguised_missing:pulse rate",
    "not_applicable:units",
    "rule:total:gross",
    "column_kind:health",
]


@pytest.fixture(scope="module")
def csv_bytes():
    rng, row_count = np.random.default_rng(0), 200
    net, tax = rng.integers(10, 90, (2, row_count))
    drinks = rng.choice(["yes", "no"], row_count)
    frame = pd.DataFrame(
        {
            "day": rng.choice(["03/04/2025", "05/06/2025", "07/01/2025"], row_count),
            "pulse rate": [-999, 999, *rng.integers(50, 110, row_count - 2)],
            "drinks": drinks,
            "units": np.where(drinks == "yes", rng.normal(20, 2, row_count).round(2), np.nan),
            "net": net,
            "tax": tax,
            "gross": np.where(rng.random(row_count) < 0.1, np.nan, net + tax),
            "health": rng.choice(["poor", "fair", "good"], row_count),
        }
    )
    return frame.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def table(csv_bytes):
    """Without detection, the clear findings are questions too."""
    return imputers.read(csv_bytes, detect=())


@pytest.fixture(scope="module")
def questions(table):
    return {question.identifier: question for question in imputers.detect_questions(table)}


def test_each_ambiguity_gives_one_question_in_the_order_of_its_type(questions):
    assert list(questions) == IDENTIFIERS
    types = [question.type for question in questions.values()]
    assert types == sorted(set(types), key=list(QuestionType).index)


def test_findings_that_the_default_acts_on_are_not_asked(csv_bytes):
    questions = imputers.detect_questions(imputers.read(csv_bytes))
    assert [question.identifier for question in questions] == ["date_order", "column_kind:health"]


def test_questions_survive_a_json_round_trip(questions):
    assert msgspec.json.decode(msgspec.json.encode(questions), type=dict[str, Question]) == questions


@pytest.mark.parametrize("answer_index", [0, -1], ids=["accept", "reject"])
@pytest.mark.parametrize("identifier", IDENTIFIERS)
def test_answer_closes_only_its_own_question(table, questions, identifier, answer_index):
    answer = questions[identifier].answers[answer_index]

    answered_table, rules = answer_questions(table, (), [answer])
    remaining = imputers.detect_questions(
        answered_table, rules, dismissed=() if answer.edits else {identifier}
    )

    assert [question.identifier for question in remaining] == [
        other for other in IDENTIFIERS if other != identifier
    ]


def test_partial_answers_compose_to_the_full_answer(questions):
    answers = questions["disguised_missing:pulse rate"].answers
    partial_answers = [answer for answer in answers if answer.is_partial]

    recipe = imputers.apply_answers(imputers.Recipe(), partial_answers)

    assert recipe.columns["pulse rate"].missing == ("-999", "999")
    assert recipe == imputers.apply_answers(imputers.Recipe(), answers[:1])


def test_cli_options_have_the_effect_of_their_answers(csv_bytes, table, questions, tmp_path, capsys):
    path = tmp_path / "table.csv"
    path.write_bytes(csv_bytes)
    answers = [question.answers[0] for question in questions.values() if question.answers[0].cli_option]
    expected_table, _ = answer_questions(table, (), answers)

    main(["profile", str(path), "--json", *shlex.split(" ".join(answer.cli_option for answer in answers))])

    columns = pd.DataFrame(json.loads(capsys.readouterr().out)["columns"]).set_index("name")
    counts = ["missing", "not_applicable"]
    assert len(answers) == 4
    assert columns[counts].to_dict() == imputers.profile(expected_table).frame()[counts].to_dict()


def test_empty_rule_suggestions_skip_the_rule_search(table, questions):
    remaining = imputers.detect_questions(table, rule_suggestions=())
    assert questions.keys() - {question.identifier for question in remaining} == {"rule:total:gross"}
