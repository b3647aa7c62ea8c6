"""The result in one sentence, from the best evidence that the fit never saw."""

from dataclasses import dataclass
from typing import NamedTuple

from undrift.core.model.calibration import Calibration, Validation
from undrift.metrics.evaluation import Evaluation
from undrift.report.text import DEGREES, SHOWN, number

HELD_OUT = {"recordings": "recordings", "blocks": "stretches"}


class _Figure(NamedTuple):
    name: str
    before: float
    after: float
    unit: str

    @property
    def sign(self) -> int:
        """Of the change, as far as it is shown."""
        return (
            0 if number(self.before) == number(self.after) else 1 - 2 * (self.after < self.before)
        )

    def __str__(self) -> str:
        change = f"{'rises' if self.sign > 0 else 'falls'} from {number(self.before)} to"
        return f"{self.name} {change if self.sign else 'stays at'} {number(self.after)}{self.unit}"


@dataclass(frozen=True)
class Headline:
    text: str
    gain: bool = False
    """Whether some figure fell, and none rose."""

    def __str__(self) -> str:
        return self.text


def headline(calibration: Calibration, evaluation: Evaluation | None = None) -> Headline:
    """Each figure is beside that with no calibration."""
    if evaluation and (figures := _evaluated(evaluation)):
        return _sentence("On data that the fit never saw", figures)
    if (validation := calibration.validation) is None:
        return Headline("No gain is proven: there was too little data to leave any out.")
    figures = _validated(validation, any(source.reference_s for source in calibration.sources))
    found = _sentence(f"On {HELD_OUT[validation.split]} left out of the fit", figures)
    # A fold that lacks a term understates the gain, so only a loss in one says nothing.
    if validation.blind == validation.folds and not found.gain:
        return Headline(
            "No gain is proven: each part of the data shows something that no other does."
        )
    return found


def _sentence(opening: str, figures: list[_Figure]) -> Headline:
    signs = {figure.sign for figure in figures}
    return Headline(f"{opening}, {', and '.join(map(str, figures))}.", signs - {0} == {-1})


def _tilt(errors: tuple[float, float], measured: bool) -> _Figure:
    return _Figure(f"the attitude's {'estimated ' * (not measured)}tilt error", *errors, "°")


def _evaluated(evaluation: Evaluation) -> list[_Figure]:
    figures = []
    if tilt := evaluation.held_out_tilt:
        figures.append(_tilt((tilt.uncalibrated_deg, tilt.calibrated_deg), tilt.measured))
    if mean := evaluation.held_out_attitude_rmse_deg:
        figures.append(_Figure("open-loop attitude RMSE", mean["raw"], mean["network"], "°"))
    return figures


def _validated(validation: Validation, referenced: bool) -> list[_Figure]:
    figures, tilt = [], validation.drift.get("tilt")
    if tilt:
        figures.append(_tilt((DEGREES * tilt["raw"], DEGREES * tilt["rest"]), referenced))
    if validation.closure and not referenced:
        raw, after = (DEGREES * x for x in validation.closure)
        figures.append(_Figure("the tilt error after a turn", raw, after, "°"))
    elif tilt and not referenced:  # a few rests say little beside the motion
        return figures
    elif drift := validation.drift.get("attitude"):
        # A bias tracker hides any error at rest, and none in motion.
        after = [*drift.values()][-1] if referenced else drift["classical"]
        name = f"attitude drift over {validation.piece_s:.0f} s"
        figures.append(_Figure(name, DEGREES * drift["raw"], DEGREES * after, "°"))
    if drift := validation.drift.get("velocity"):
        after = [*drift.values()][-1]
        figures.append(_Figure("velocity drift over 1 s", drift["raw"], after, " m/s"))
    if not figures:
        for triad, score in validation.scores.items():
            name, factor, unit = SHOWN[triad]
            errors = score.raw * factor, score.final * factor
            figures.append(_Figure(f"{name.lower()} error", *errors, f" {unit}"))
    return figures
