from streamlit.testing.v1 import AppTest


def test_events_that_differ_only_in_column_share_a_row():
    def render_page():
        from imputers.events import TextEvent, Topic
        from pages.components.markdown import render_events

        render_events(
            TextEvent(Topic.FALLBACK, "Imputed by the mode.", column=f"c{index}", count=2)
            for index in range(50)
        )

    [event_table] = AppTest.from_function(render_page).run(timeout=60).dataframe

    assert event_table.value["Cells"].tolist() == [100]
