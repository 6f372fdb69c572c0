import json

import imputers
from gaplens.cli import main


def test_json_lists_every_method(capsys):
    assert main(["methods", "--json"]) == 0
    assert [method["name"] for method in json.loads(capsys.readouterr().out)] == list(imputers.methods())


def test_details_include_settings(capsys):
    assert main(["methods", "pmm"]) == 0
    assert "donors" in capsys.readouterr().out
