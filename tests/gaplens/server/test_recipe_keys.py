import pytest

import imputers
from gaplens.server.workspaces.recipe_keys import compute_recipe_key
from imputers.recipe import Recipe
from imputers.samples import SAMPLES

CHANGED_FIELDS = {
    "version": 99,
    "read": {"separator": ";"},
    "columns": {"x": {"role": "carry"}},
    "rules": [imputers.Total("total", ("x", "y"))],
    "method": "mean",
    "params": {"donors": 3},
    "per_column": {"x": {"method": "mean"}},
    "by": ["group"],
    "shifts": {"x": {"add": 1.0}},
    "m": 2,
    "seed": 1,
    "iterations": 3,
    "plausible": False,
    "predictor_selection": "marginal",
    "constrained": False,
    "detect": [],
    "absent_rows": "ignore",
    "detected": {},
}


@pytest.mark.parametrize("field", sorted(set(Recipe.__struct_fields__) - {"record"}))
def test_key_depends_on_every_field(field):
    recipe = Recipe(method="pmm")
    assert compute_recipe_key(recipe.replace(**{field: CHANGED_FIELDS[field]})) != compute_recipe_key(recipe)


def test_key_ignores_the_record_and_explicit_defaults():
    table = imputers.read(SAMPLES["airquality"].path)
    recipe = Recipe(method="pmm", read=table.source.options, detected=table.complete_detection().detected)
    recipe = recipe.replace(per_column={"Ozone": {"method": "knn"}})

    recorded_recipe = imputers.run(table, recipe).recipe

    assert recorded_recipe.record and recorded_recipe.params
    assert compute_recipe_key(recorded_recipe) == compute_recipe_key(recipe)


def test_invalid_recipe_has_a_key():
    assert compute_recipe_key(Recipe(method="unknown")) != compute_recipe_key(Recipe())
