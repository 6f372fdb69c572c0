from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Index, Rng, Vector
from imputers.catalog._supervised import decode_scores, encode_target, sample_training_rows
from imputers.design import Rows, Task
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.learners.svm import SupportVectorMachine, fit_svm


@dataclass
class _LandmarkState:
    """The landmarks must be the same in every iteration, or the imputed values would never converge."""

    positions: Index | None = None


@register("svm")
@dataclass(frozen=True, kw_only=True)
class SupportVectorPrediction(ColumnModel):
    """Predict each missing value with a support-vector machine: a smooth function of the other columns."""

    about: ClassVar[About] = About(
        title="Support-vector machine",
        group=Group.TREES,
        categories="Takes the level that is best separated from the rest.",
        assumes="The observed columns explain why values are missing (MAR), and relations are smooth.",
        variance="Shrinks it, and strengthens correlations.",
        use="For accurate predictions when measurements have smooth nonlinear relations.",
        source="Smola & Schölkopf (2004), Statistics and Computing 14(3), 199-222.",
    )
    uses_cluster_context: ClassVar[bool] = True

    penalty: float | None = param(
        None,
        low=1e-4,
        doc="A larger penalty gives a flatter function. By default, cross-validation selects it.",
    )
    reach: float = param(
        1.5, low=0.1, high=100, doc="The kernel bandwidth, in typical distances between rows."
    )
    tube: float = param(0.05, low=0, high=1, doc="Errors below this many standard deviations are ignored.")
    landmarks: int = param(
        200,
        low=10,
        high=2000,
        doc="The number of random rows that approximate the kernel. More give more detail.",
    )
    most_rows: int = param(5000, low=100, doc="In a longer table, fit to a random sample of this many rows.")

    def fit(self, task: Task, rng: Rng) -> Filler:
        training_rows, y = sample_training_rows(task, self.most_rows, self.name, rng)
        target = encode_target(task, y)
        landmarks = task.get_warm_start_state(_LandmarkState)
        if landmarks.positions is None:
            landmarks.positions = rng.permutation(len(y))[: self.landmarks]
        model = fit_svm(
            training_rows.x,
            target.y,
            target.code_count,
            landmarks.positions,
            bandwidth=self.reach,
            epsilon=self.tube,
            penalty=self.penalty,
        )
        return partial(_predict_rows, model, target.classes)


def _predict_rows(model: SupportVectorMachine, classes: Vector | None, rows: Rows, rng: Rng) -> Vector:
    return decode_scores(model.predict_scores(rows.x).T, classes)
