"""Markup in a file's name, headers and cells is displayed literally on every page."""

import numpy as np
import pandas as pd

COLUMN_NAMES = [
    "![x](/fetched.png)",
    "<img src=/fetched.png>",
    "<a href='/fetched'>a</a>",
    "**bold** `tick` $x^2$",
    ":red[r] :smile: www.a.test",
    "=1+1 \"q\" 'q' {x} %{y} \\",
]
FILE_NAME = "[a](fetched) <u>b<u> $x^2$ **bold**.csv"
RENDERED_MARKUP_SCRIPT = """() => [...document.querySelectorAll('a, img, u, .katex, strong, code')]
    .filter(element =>
        /^[^#]*(fetched|a\\.test)/.test(element.getAttribute('href') ?? element.getAttribute('src') ?? '')
        || element.matches('u') || ['bold', 'tick'].includes(element.textContent)
        || element.querySelector('annotation')?.textContent === 'x^2'
    ).map(element => element.outerHTML)"""


def build_csv_with_markup():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(90, 1)) + rng.normal(size=(90, 6))
    frame = pd.DataFrame(values.round(2), columns=COLUMN_NAMES)
    frame[COLUMN_NAMES[2]] = rng.choice(COLUMN_NAMES[:4], 90)
    return frame.mask(rng.random(frame.shape) < 0.12).to_csv(index=False).encode()


def assert_no_rendered_markup(app):
    """Check the page as it opens, and then each of its tabs."""
    assert app.page.evaluate(RENDERED_MARKUP_SCRIPT) == []
    main_area = app.page.get_by_test_id("stMain")
    segmented_tabs = main_area.locator("[data-testid=stButtonGroup]").first.get_by_role("radio")
    tabs = main_area.get_by_role("tab").or_(segmented_tabs)
    for index in range(tabs.count()):
        if (tab := tabs.nth(index)).is_visible():
            tab.click()
            assert app.wait_until_idle().page.evaluate(RENDERED_MARKUP_SCRIPT) == []


def test_markup_is_escaped_on_every_page(app):
    requested_urls = []
    app.page.on("request", lambda request: requested_urls.append(request.url))

    app.upload_file(FILE_NAME, build_csv_with_markup())
    assert FILE_NAME in app.text
    assert_no_rendered_markup(app)
    assert_no_rendered_markup(app.open_page("Export").click_button("Impute missing values"))
    for title in ("Patterns", "Mechanism", "Analyse"):
        assert_no_rendered_markup(app.open_page(title))
    assert_no_rendered_markup(app.open_page("Compare").click_button("Run and compare"))

    assert [url for url in requested_urls if "fetched" in url] == []
