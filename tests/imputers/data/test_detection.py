"""How findings, declarations and recipes combine."""

import numpy as np
import pytest

import imputers
from imputers.data.structure import DesignType
from imputers.errors import InvalidParameterError
from imputers.events.structure import RecordedFactsApplied, StructureDetected
from tests.fixtures.structured_tables import simulate_clusters, simulate_visits


def test_detected_facts_are_kept_apart_from_declarations():
    table = imputers.as_table(simulate_clusters(0)).declare("x", bounds=(-9, 9))

    recipe = imputers.impute(table, "mean").recipe

    assert (
        set(recipe.columns)
        == set(table.replace_declarations(table.schema.declared).user_declarations)
        == {"x"}
    )
    assert recipe.detected.facts["structure"].columns["g"].structure == "cluster"
    assert imputers.Recipe.from_json(recipe.to_json()) == recipe


def test_structure_none_undoes_the_finding_and_its_event():
    table = imputers.as_table(simulate_visits(0)).declare("g", structure="none")
    assert table.structure.design == DesignType.INDEPENDENT
    assert not any(isinstance(event, StructureDetected) for event in table.events)


def test_recipe_turns_detection_off_for_a_table_that_was_read_with_it():
    result = imputers.impute(imputers.as_table(simulate_clusters(0)), "mean", detect=())
    assert (result.table.schema.declared, result.table.events, result.recipe.detect) == ({}, (), ())


def test_later_table_takes_the_recorded_structure():
    recipe = imputers.impute(simulate_clusters(0), "mean").recipe

    result = imputers.run(simulate_clusters(1, cluster_count=4), recipe)

    assert result.table.structure.cluster_counts == (4,)
    assert any(isinstance(event, RecordedFactsApplied) for event in result.events)


def test_new_rows_keep_the_codes_of_known_clusters():
    structure = imputers.as_table(simulate_clusters(0)).structure
    new_values = np.array(
        [[5, 0, 0, 0], [999, 0, 0, 0], [np.nan, 0, 0, 0], [np.nan, 0, 0, 0], [999, 0, 0, 0]]
    )
    assert structure.encode_rows(new_values).clusters.tolist() == [4, 80, 81, 82, 80]


def test_clusters_are_numbered_within_strata():
    frame = simulate_clusters(0).assign(s=lambda frame: frame["g"] // 2, g=lambda frame: frame["g"] % 2)
    table = imputers.as_table(frame).declare("s", structure="stratum").declare("g", structure="cluster")
    assert table.structure.cluster_counts == (80,)


@pytest.mark.parametrize(
    "edits", [{"a": {"structure": "weight"}}, {name: {"structure": "time"} for name in "vy"}]
)
def test_impossible_structure_is_rejected(edits):
    with pytest.raises(InvalidParameterError, match="structure"):
        imputers.as_table(simulate_visits(0)).update_declarations(edits)
