"""Lesson 1: MCAR, MAR and MNAR, and what Little's test can and cannot see."""

from imputers.diagnostics.little import little_test
from imputers.lessons.base import Lesson, Slider
from imputers.lessons.panels import Scatter, Scene
from imputers.lessons.simulated_data import AGE, PRESSURE, describe_error, format_p_statement, simulate_clinic
from imputers.simulation.amputation import ampute

ROW_COUNT, MISSING_FRACTION, SIGNIFICANCE_LEVEL = 200, 0.35, 0.05
TITLES = {"MCAR": "MCAR: by chance", "MAR": "MAR: the old go missing", "MNAR": "MNAR: high values do"}


def build_scene(*, strength: int, link: int, seed: int) -> Scene:
    truth = simulate_clinic(ROW_COUNT, seed, link / 100)
    x, y = truth[AGE].to_numpy(), truth[PRESSURE].to_numpy()
    panels, p_values, errors = [], {}, {}
    for mechanism, title in TITLES.items():
        amputed = ampute(
            truth, PRESSURE, share=MISSING_FRACTION, mechanism=mechanism, strength=strength, seed=seed
        )
        p_values[mechanism], errors[mechanism] = (
            little_test(amputed).p_value,
            amputed[PRESSURE].mean() - y.mean(),
        )
        verdict = "rejects MCAR" if p_values[mechanism] < SIGNIFICANCE_LEVEL else "sees nothing"
        subtitle = (
            f"Test {verdict} ({format_p_statement(p_values[mechanism])})<br>Observed mean: "
            f"{describe_error(errors[mechanism])}"
        )
        missing_mask = amputed[PRESSURE].isna().to_numpy()
        panels.append(
            Scatter(
                title=title,
                subtitle=subtitle,
                x_label=AGE,
                y_label=PRESSURE,
                x=x,
                y=y,
                highlight_mask=missing_mask,
            )
        )
    return Scene(
        panels,
        _format_conclusion(
            strength, link, {name: p_values[name] < SIGNIFICANCE_LEVEL for name in p_values}, errors["MNAR"]
        ),
    )


def _format_conclusion(strength: int, link: int, rejects: dict[str, bool], mnar_error: float) -> str:
    false_alarm_text = (
        " Its rejection under MCAR is a false alarm, as about 1 in 20 are." if rejects["MCAR"] else ""
    )
    if not strength:
        return (
            "With no strength, all three are the same thing: chance. The test has nothing to "
            f"find.{false_alarm_text}"
        )
    mar_text = "catches MAR" if rejects["MAR"] else "misses even MAR here"
    if not rejects["MNAR"]:
        mnar_text = (
            f"**It misses MNAR**, though the mean is {describe_error(mnar_error)}: the evidence is in the "
            "missing values."
        )
    elif link:
        mnar_text = (
            "It rejects MNAR too, but only through age, which goes with pressure: **it cannot tell the two "
            "apart**."
        )
    else:
        mnar_text = "**Its rejection under MNAR is luck**, since age says nothing about pressure here."
    return (
        f"Little's test can only compare the ages of those with and without a pressure, and it {mar_text}. "
        f"{mnar_text}{false_alarm_text}"
    )


LESSON = Lesson(
    name="mechanisms",
    title="The three mechanisms",
    question="Can a test tell why values are missing?",
    data_description=(
        "200 patients lose 35% of their pressures: completely at random (MCAR), at random given their age "
        "(MAR), or not at random (MNAR)."
    ),
    controls=(
        Slider(
            "strength",
            "Strength of the cause",
            0,
            5,
            1,
            3,
            help="Log-odds of being missing per standard deviation.",
        ),
        Slider("link", "Correlation of age and pressure", 0, 90, 10, 0, "%"),
    ),
    build_scene=build_scene,
)
