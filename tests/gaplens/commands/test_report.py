from unittest.mock import Mock

import pytest

from gaplens.cli import main
from gaplens.commands import report as report_command
from imputers.samples import SAMPLES

AIRQUALITY = str(SAMPLES["airquality"].path)

pytestmark = pytest.mark.usefixtures("working_directory")


def test_smcfcs_receives_the_analysis_formula(monkeypatch):
    report_spy = Mock(wraps=report_command.report)
    monkeypatch.setattr(report_command, "report", report_spy)
    formula = "Ozone ~ Solar.R * Wind"
    options = ["--method", "smcfcs", "--formula", formula, "--m", "2", "--methods", "pmm"]

    assert main(["report", AIRQUALITY, "-o", "out.html", *options]) == 0

    [result] = report_spy.call_args.args
    assert (result.recipe.method, result.recipe.params["formula"]) == ("smcfcs", formula)
    assert result.recipe.record.methods["Solar.R"] == "smcfcs"


@pytest.mark.parametrize(
    ("options", "expected_text"), [(["--shift", "Ozone"], "--formula"), (["--group", "Unknown"], "Unknown")]
)
def test_invalid_option_writes_no_report(options, expected_text, working_directory, capsys):
    assert main(["report", AIRQUALITY, "-o", "out.html", *options]) == 1

    assert expected_text in capsys.readouterr().err
    assert not any(working_directory.iterdir())
