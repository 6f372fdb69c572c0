"""Reads exports with programs that share no code with the writers. Each test skips without its program."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import imputers
from tests.paths import FAULTS

PACKAGE_NOT_INSTALLED_STATUS = 77
LOCALIZED_CSV = "pay;größe;city\n" + "".join(
    f"{'' if row % 5 == 0 else f'1.{row:03},50 €'};{row},5;{['Köln', 'Bern', 'Köln', ''][row % 4]}\n"
    for row in range(1, 41)
)


def run_program(directory, program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    process = subprocess.run(
        [program, *arguments], cwd=directory, capture_output=True, text=True, timeout=120
    )
    if process.returncode == PACKAGE_NOT_INSTALLED_STATUS:
        pytest.skip("needs an R package")
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_r(directory, package, script):
    guard = f'if (!requireNamespace("{package}", quietly=TRUE)) quit(status={PACKAGE_NOT_INSTALLED_STATUS});'
    return list(map(float, run_program(directory, "Rscript", "-e", guard + script).split()))


@pytest.fixture(scope="module")
def result():
    return imputers.impute(imputers.read(LOCALIZED_CSV.encode()), "random", m=3)


def test_mice_reads_the_long_form_with_the_documented_line(result, tmp_path):
    imputers.write(result, tmp_path / "long.csv")

    script = 'x <- mice::as.mids(read.csv("long.csv", stringsAsFactors = TRUE));'
    numbers = run_r(tmp_path, "mice", script + "cat(x$m, x$nmis, mean(mice::complete(x, 2)$pay))")

    assert numbers == pytest.approx([3, 8, 0, 10, result.get_completed_column(0, 1).mean()])


def test_haven_reads_stata_and_spss_files(result, tmp_path):
    for name in ("long.dta", "long.sav"):
        imputers.write(result, tmp_path / name)

    script = 'for (x in list(haven::read_dta("long.dta"), haven::read_sav("long.sav")))'
    numbers = run_r(
        tmp_path, "haven", script + 'cat(mean(x$pay, na.rm=TRUE), length(attr(x$city, "labels")), "")'
    )

    assert numbers == pytest.approx([result.long()["pay"].mean(), 2] * 2)


def test_pspp_applies_the_exported_weight(tmp_path):
    weighted_result = imputers.impute(imputers.read(FAULTS / "weighted_cases.sav"), "mean")
    imputers.write(weighted_result, tmp_path / "out.sav")
    commands = [
        "GET FILE='out.sav'.",
        "COMPUTE k=1.",
        "AGGREGATE OUTFILE=* /BREAK=k /total=N.",
        "SAVE TRANSLATE /OUTFILE='n.csv' /TYPE=CSV /KEEP=total.",
    ]
    (tmp_path / "script.sps").write_text("\n".join(commands))

    run_program(tmp_path, "pspp", "script.sps")

    weights = weighted_result.completed()[weighted_result.table.source.weight_name]
    assert float((tmp_path / "n.csv").read_text()) == pytest.approx(weights.sum(), rel=1e-4)


def test_libreoffice_reads_new_edited_and_extended_workbooks(tmp_path):
    imputers.write(imputers.read(LOCALIZED_CSV.encode()), tmp_path / "new.xlsx")
    table = imputers.read(tmp_path / "new.xlsx")
    edited, extended = (imputers.impute(table, "random", m=m) for m in (1, 2))
    imputers.write(edited, tmp_path / "edited.xlsx")
    imputers.write(extended, tmp_path / "extended.xlsx")
    expected_frames = {"new": table.frame, "edited": edited.completed(), "extended": extended.long()}

    options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to"]
    raw_csv_filter = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false"
    run_program(tmp_path, "soffice", *options, raw_csv_filter, *(f"{name}.xlsx" for name in expected_frames))

    for name, expected in expected_frames.items():
        frame = pd.read_csv(tmp_path / f"{name}.csv")
        np.testing.assert_allclose(frame["pay"], expected["pay"])
        assert frame["city"].fillna("").tolist() == expected["city"].astype(object).fillna("").tolist()
