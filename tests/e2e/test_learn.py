"""The Learn page, at a projector's resolution."""

from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

from imputers.lessons import sandbox
from imputers.lessons.base import Slider
from imputers.lessons.course import LESSONS, LESSONS_BY_NAME, TALK_STEPS

PROJECTOR_VIEWPORT = {"width": 1280, "height": 720}
FIGURE_DATA_SCRIPT = """() => JSON.stringify(document.querySelector('.js-plotly-plot')?.data
    .map(trace => [trace.x, trace.y]), (key, value) => key.startsWith('_') ? undefined : value)"""
MIN_FONT_SIZE_SCRIPT = """() => Math.min(...[...document.querySelectorAll(':is(.infolayer, .xtick) text')]
    .map(text => parseFloat(getComputedStyle(text).fontSize)))"""


@pytest.fixture
def app(open_browser_tab):
    return open_browser_tab(path="learn", viewport=PROJECTOR_VIEWPORT)


def locate_conclusion(app):
    return app.page.locator(".st-key-learn-conclusion")


def get_expected_conclusion(lesson):
    return lesson.run_lesson(seed=1).conclusion.replace("*", "")


def wait_for_figure_data(app, previous_data=None):
    """Return the figure's coordinates as JSON, once they exist and differ from `previous_data`."""
    script = f"previous => {{ const data = ({FIGURE_DATA_SCRIPT})(); return data !== previous && data }}"
    return app.page.wait_for_function(script, arg=previous_data, polling=50).json_value()


def parse_query(url):
    return {name: values[0] for name, values in parse_qs(urlsplit(url).query).items()}


def get_share_url(app):
    return app.click_button("Link").page.get_by_test_id("stCode").inner_text().strip()


def increment_control(app, control):
    """Move a control one step from its default, and return the new value as it appears in a URL."""
    value = control.values[control.values.index(control.default) + 1]
    if isinstance(control, Slider):
        app.page.get_by_role("slider", name=control.label).press("ArrowRight")
    elif (button := app.page.get_by_role("radio", name=control.options[value], exact=True)).count():
        button.click()
    else:
        app.select_option(control.label, control.options[value])
    return str(value)


def click_sandbox_view(app, view):
    app.page.get_by_role("radio", name=sandbox.VIEW.options[view], exact=True).click()


def assert_fits_projector(app):
    bounding_box = locate_conclusion(app).bounding_box()
    assert bounding_box["y"] + bounding_box["height"] <= PROJECTOR_VIEWPORT["height"]
    assert app.page.evaluate(MIN_FONT_SIZE_SCRIPT) >= 16


def test_every_lesson_fits_the_viewport_and_responds_to_its_control(app):
    app.click_button(LESSONS[0].title)
    for lesson in LESSONS:
        app.page.get_by_role("heading", name=lesson.question).wait_for()
        control = lesson.controls[0]
        initial_data = wait_for_figure_data(app.wait_until_idle())

        value = increment_control(app, control)

        app.page.wait_for_url(f"**/learn?*{control.name}={value}&*")
        # A simulation's figure changes with every batch, so only the URL shows the control's effect.
        wait_for_figure_data(app, previous_data=None if lesson.repeats else initial_data)
        assert_fits_projector(app.wait_until_idle())
        app.page.keyboard.press("PageDown")  # the control still has the focus


def test_talk_advances_on_page_down_and_shows_partial_simulation_results(app):
    app.click_button("Start the talk")
    for step in TALK_STEPS[:-1]:
        assert locate_conclusion(app.wait_until_idle()).inner_text() == get_expected_conclusion(step)
        assert_fits_projector(app)
        app.page.keyboard.press("PageDown")
        app.page.get_by_role("heading", name=step.question).wait_for(state="detached")

    locate_conclusion(app).filter(has_text="So far").filter(has_text="mean").wait_for()
    locate_conclusion(app).filter(has_not_text="So far").wait_for()
    assert locate_conclusion(app.wait_until_idle()).inner_text() == get_expected_conclusion(TALK_STEPS[-1])
    assert "Start the talk" in app.click_button("Finish").text


def test_share_url_opens_the_same_figure_in_another_browser(app, open_browser_tab):
    lesson = LESSONS_BY_NAME["mechanisms"]
    app.click_button(lesson.title).click_button("New sample")
    increment_control(app, lesson.controls[0])
    url = get_share_url(app.wait_until_idle())
    assert parse_query(url) == {"lesson": "mechanisms", "strength": "4", "link": "0", "seed": "2"}

    other_tab = open_browser_tab(path=url.removeprefix(f"{app.url}/"), viewport=PROJECTOR_VIEWPORT)

    assert wait_for_figure_data(other_tab) == wait_for_figure_data(app)
    assert locate_conclusion(other_tab).inner_text() == locate_conclusion(app).inner_text()
    other_tab.open_path("learn?lesson=mechanisms&strength=99")
    assert parse_query(other_tab.page.url)["strength"] == "3"


def test_sandbox_exports_an_exercise_and_omits_uploaded_data_from_its_url(app):
    app.open_page("Upload").open_sample("penguins").open_page("Learn").click_button("Open the sandbox")
    simulated_data = wait_for_figure_data(app)
    wait_for_figure_data(app.select_option("Table", "My own table"), previous_data=simulated_data)
    assert "really MAR" in locate_conclusion(app.wait_until_idle()).inner_text()
    expected_parameters = {"lesson", "mechanism", "share", "strength", "methods", "view", "seed"}
    assert set(parse_query(get_share_url(app))) == expected_parameters
    assert app.reload_page().page.get_by_role("combobox", name="Table").input_value() == "My own table"

    app.page.get_by_role("radio", name="Distribution").click()
    locate_conclusion(app).get_by_text("Of the true variance").wait_for()
    click_sandbox_view(app, "repeat")
    app.page.get_by_text("Coverage").first.wait_for()
    click_sandbox_view(app, "fills")

    app.wait_until_idle().click_button("Exercise")
    amputed = pd.read_csv(app.download_file("The incomplete table"))
    truth = pd.read_csv(app.download_file("The true values"))
    assert amputed.isna().sum().sum() == 60
    pd.testing.assert_frame_equal(amputed.fillna(truth), truth, check_dtype=False)
    app.click_button("Open it in the main pages").page.get_by_text("60 missing values").first.wait_for()
