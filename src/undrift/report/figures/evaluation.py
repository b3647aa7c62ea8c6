"""A calibration's errors on recordings, and its training."""

import numpy as np
from matplotlib.figure import Figure

from undrift.core.model.calibration import Validation
from undrift.core.series import pooled
from undrift.metrics.evaluation import LABELS, AttitudeScore, RecordingScore, Residual, TiltScore
from undrift.report.figures.style import GREEN, GREY, ORANGE, SKY, panels
from undrift.report.text import SHOWN

_COLOURS = {"raw": GREY, "classical": ORANGE, "rest": SKY, "network": GREEN}
_POINTS = 150


def _sizes(residual: Residual) -> tuple[np.ndarray, np.ndarray]:
    """The size of the mean residual over runs of windows, which shows drift and not noise."""
    run = len(residual.t) // _POINTS + 1
    means = pooled(residual.values, run)
    return residual.t[::run][: len(means)], np.linalg.norm(means, axis=1)


def before_and_after(score: RecordingScore) -> Figure:
    """Attitude error, if there is a reference, and each triad's residual, stage by stage."""
    has_attitude = score.stages["raw"].attitude_trace is not None
    shown = {triad: SHOWN[triad] for triad in score.triads}
    figure, axes = panels(len(shown) + has_attitude)
    for stage, result in score.shown.items():
        curves = [] if result.attitude_trace is None else [tuple(result.attitude_trace.T)]
        for triad, (_, factor, _) in shown.items():
            t, size = _sizes(getattr(result, triad))
            curves.append((t, size * factor))
        for panel, (t, y) in zip(axes, curves, strict=True):
            least = 0.01 if has_attitude and panel is axes[0] else 1e-6
            panel.semilogy(
                t, np.maximum(y, least), color=_COLOURS[stage], lw=1.2, label=LABELS[stage]
            )
    titles = [f"{name} residual ({unit})" for name, _, unit in shown.values()]
    for panel, title in zip(
        axes, ["Attitude error, open loop (°)"] * has_attitude + titles, strict=True
    ):
        panel.set_title(title)
        panel.set_xlabel("time (s)")
    figure.legend(handles=axes[0].get_lines(), loc="outside lower center", ncols=4)
    return figure


def attitude_errors(score: AttitudeScore) -> Figure:
    figure, axes = panels(2)
    t, *curves = score.trace.T
    for panel, name, error, sigma in zip(
        axes, ("Inclination", "Heading"), curves[::2], curves[1::2], strict=True
    ):
        panel.fill_between(
            t, 2 * sigma, color=_COLOURS["rest"], alpha=0.25, lw=0, label="two sigmas"
        )
        panel.plot(t, error, color=_COLOURS["network"], lw=1, label="error")
        # The first seconds' sigma would flatten all that follows.
        panel.set_ylim(0, 1.2 * max(np.quantile([error, 2 * sigma], 0.95, axis=1).max(), 0.01))
        panel.set_title(f"{name} error of the attitude filter (°)")
        panel.set_xlabel("time (s)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def tilt_errors(score: TiltScore) -> Figure:
    assert score.trace is not None
    figure, [panel] = panels(1)
    t, without, with_it = score.trace.T
    panel.semilogy(t, np.maximum(without, 0.01), color=GREY, lw=1, label="no calibration")
    panel.semilogy(t, np.maximum(with_it, 0.01), color=SKY, lw=1, label="calibrated")
    panel.set_title(f"Tilt error of the attitude filter{', estimated' * (not score.measured)} (°)")
    panel.set_xlabel("time (s)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def loss_curves(validation: Validation) -> Figure:
    figure, axes = panels(len(validation.curves))
    for panel, (triad, curve) in zip(axes, validation.curves.items(), strict=True):
        panel.plot(curve.steps, curve.training, color=_COLOURS["raw"], label="training")
        panel.plot(curve.steps, curve.held_out, ".-", color=_COLOURS["network"], label="held out")
        panel.axhline(1, color="black", lw=0.8)
        panel.axvline(validation.steps, color="black", lw=0.8, ls=":", label="best stop")
        panel.set_title(f"{SHOWN[triad].name} error over that with no network")
        panel.set_xlabel("training step")
    axes[0].legend()
    return figure
