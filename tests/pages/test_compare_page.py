import re

import numpy as np
import pandas as pd
import pytest

from gaplens.server import lifecycle


@pytest.fixture
def queued_jobs(dashboard, monkeypatch):
    """The jobs of a comparison on 40 columns, in their order of submission. None of them runs."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 40))).add_prefix("x").mask(rng.random((300, 40)) < 0.05)
    dashboard.upload_file("wide.csv", frame.to_csv(index=False).encode()).open_page("compare")
    jobs = []
    monkeypatch.setattr(lifecycle.pool, "submit", jobs.append)
    monkeypatch.setattr("pages.components.job_progress.INLINE_WAIT_SECONDS", 0)
    dashboard.click_button("Run and compare")
    return jobs


def test_quick_methods_and_the_ranking_precede_slow_methods(queued_jobs):
    titles = [job.title for job in queued_jobs]

    assert titles[0] == "mean"
    assert titles.index("Scoring the methods") < titles.index("cart")
    assert titles.index("pmm") < titles.index("cart")


def test_progress_label_changes_while_one_step_lasts(dashboard, queued_jobs):
    job, labels = queued_jobs[0], set()
    job.update_progress(0.5, "Iteration 50")

    for elapsed_seconds in (10, 80):
        job.started_at = job.submitted_at - elapsed_seconds
        labels.add(dashboard.run_script().app.get("progress")[0].proto.text)

    assert len(labels) == 2
    assert all("Iteration 50" in label for label in labels)


def test_pages_use_the_terms_of_the_field(dashboard):
    dashboard.click_button("Open airquality").open_page("export").click_button("Impute missing values")

    names = ("upload", "patterns", "mechanism", "compare", "analyse", "export")
    text = "\n".join(dashboard.open_page(name).text for name in names)

    assert "imputation" in text
    assert re.findall(r"\b(?:gaps?|fills?|filled|filling|rounds|settled)\b", text, re.IGNORECASE) == []
