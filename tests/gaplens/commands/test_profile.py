import shlex

import pytest

import imputers
from gaplens.cli import main
from imputers.profiling.question_detection import detect_questions
from imputers.samples import SAMPLES
from tests.paths import EDGE_CASES


@pytest.mark.parametrize(
    "path", [SAMPLES["pima"].path, EDGE_CASES / "sentinel_codes.csv"], ids=["zeros", "codes"]
)
def test_each_question_is_printed_until_its_option_is_given(path, capsys):
    questions = detect_questions(imputers.read(path))
    answerable_questions = [question for question in questions if question.answers[0].cli_option]
    cli_options = [question.answers[0].cli_option for question in answerable_questions]
    assert cli_options

    assert main(["profile", str(path)]) == 0
    stdout = capsys.readouterr().out
    assert all(question.text in stdout and question.evidence in stdout for question in questions)
    assert all(cli_option in stdout for cli_option in cli_options)

    assert main(["profile", str(path), *shlex.split(" ".join(cli_options))]) == 0
    stdout = capsys.readouterr().out
    assert not any(cli_option in stdout for cli_option in cli_options)
