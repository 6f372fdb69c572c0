from gaplens.server.workspaces.analysis_list import AnalysisList
from imputers import Descriptives, Regression

CRUDE, ADJUSTED, GROUPS = Regression("y ~ x"), Regression("y ~ x + z"), Descriptives(("y",), by="x")


def get_reported(analyses):
    return [entry.analysis for entry in analyses if entry.is_in_report]


def test_different_analyses_are_all_reported():
    analyses = AnalysisList().add_analysis(CRUDE, "Regression of y").add_analysis(GROUPS, "Means")

    assert get_reported(analyses.add_analysis(GROUPS, "Means")) == [CRUDE, GROUPS]


def test_edited_model_replaces_its_draft_in_the_report_and_stays_listed():
    analyses = AnalysisList().add_analysis(CRUDE, "Regression of y").add_analysis(ADJUSTED, "Regression of y")

    assert (len(analyses.entries), get_reported(analyses)) == (2, [ADJUSTED])
    assert get_reported(analyses.add_analysis(CRUDE, "Regression of y")) == [CRUDE]


def test_change_of_model_or_group_replaces_the_draft_and_a_change_of_outcome_does_not():
    mixed, other_outcome = Regression("y ~ x + (1 | school)"), Regression("z ~ x")
    analyses = AnalysisList()

    for index, analysis in enumerate([CRUDE, mixed, other_outcome, Descriptives(("y",)), GROUPS]):
        analyses = analyses.add_analysis(analysis, f"Title {index}")

    assert get_reported(analyses) == [mixed, other_outcome, GROUPS]


def test_users_choice_outlasts_later_analyses():
    analyses = AnalysisList().add_analysis(GROUPS, "Means").update_entry(GROUPS, is_in_report=False)
    analyses = analyses.add_analysis(CRUDE, "Regression of y").update_entry(CRUDE, is_in_report=True)

    analyses = analyses.add_analysis(ADJUSTED, "Regression of y").add_analysis(GROUPS, "Means")

    assert get_reported(analyses) == [CRUDE, ADJUSTED]
