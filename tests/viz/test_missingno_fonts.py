import warnings

import pytest

import imputers
from tests.paths import FAULTS
from viz import missingno_figures


@pytest.mark.parametrize("has_other_fonts", [True, False])
def test_japanese_names_are_never_drawn_as_boxes(has_other_fonts, monkeypatch):
    table = imputers.read(FAULTS / "japanese_headers.csv")
    if not has_other_fonts:
        manager = missingno_figures.font_manager.fontManager
        monkeypatch.setattr(
            manager, "ttflist", [entry for entry in manager.ttflist if "DejaVu" in entry.name]
        )

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        missingno_figures.render_missingno_figure(table, "matrix")

    assert [warning for warning in caught if "Glyph" in str(warning.message)] == []
