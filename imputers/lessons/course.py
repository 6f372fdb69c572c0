"""The lessons in their order, and the short talk."""

from imputers.lessons.topics import (
    deductive_imputation,
    deletion,
    disguised_zeros,
    mean_imputation,
    mechanisms,
    missing_indicators,
    multiple_imputation,
    prediction,
    tipping_points,
    variable_importance,
)

LESSONS = tuple(
    module.LESSON
    for module in (
        mechanisms,
        deletion,
        disguised_zeros,
        deductive_imputation,
        multiple_imputation,
        missing_indicators,
        prediction,
        variable_importance,
        tipping_points,
    )
)
TALK_STEPS = mean_imputation.STEPS
LESSONS_BY_NAME = {lesson.name: lesson for lesson in (*TALK_STEPS, *LESSONS)}
