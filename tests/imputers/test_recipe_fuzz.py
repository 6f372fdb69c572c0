"""Any recipe either runs or raises a GaplensError with a message. Any other exception fails the test."""

import json
import random

import imputers
from imputers import limits
from imputers.samples import SAMPLES
from tests.paths import RELEASED_FORMATS

RECIPE_JSON = (RELEASED_FORMATS / "recipe-version-1.json").read_bytes()
CSV_DATA = b"\n".join(SAMPLES["airquality"].path.read_bytes().splitlines()[:62])
EDGE_CASE_VALUES = [
    *(None, True, 0, -1, 2, 0.5, 1e308, -1e308, 2**70, [], {}, [None], [1, 2], [5, -5], ["Wind", "Wind"]),
    *("", " ", "\0", "\n", '"', "nan", "inf", "é" * 999, "Ozone", "Month", "date", "text", "carry", "mean"),
    *("__import__('os')", "../table.csv", "%Q", "utf-16", "hex", "(" * 999, {"Wind": {}}, {"method": "mean"}),
]


def iterate_entries(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from iterate_entries(value)


def is_rejected(recipe_json):
    try:
        recipe = imputers.Recipe.from_json(recipe_json)
        imputers.run(imputers.read(CSV_DATA, options=recipe.read, columns=recipe.columns), recipe)
    except imputers.GaplensError as error:
        assert len(str(error).split()) > 4
        return True
    return False


def test_mutated_values_run_or_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "enforced", True)
    rng, rejections = random.Random(0), []
    for _ in range(500):
        recipe = json.loads(RECIPE_JSON)
        node, key = rng.choice(list(iterate_entries(recipe)))
        node[key] = rng.choice(EDGE_CASE_VALUES)
        rejections.append(is_rejected(json.dumps(recipe)))
    assert 0 < sum(rejections) < len(rejections)


def test_mutated_and_truncated_bytes_run_or_are_rejected():
    rng = random.Random(1)
    assert not is_rejected(RECIPE_JSON)
    assert is_rejected(b"[" * 100_000)
    for _ in range(300):
        position = rng.randrange(len(RECIPE_JSON) - 2)
        assert is_rejected(RECIPE_JSON[:position])
        is_rejected(RECIPE_JSON[:position] + rng.randbytes(1) + RECIPE_JSON[position + 1 :])
