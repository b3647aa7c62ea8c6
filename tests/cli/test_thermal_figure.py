import numpy as np

import undrift
from undrift.report.figures.sensor import bias_against_temperature


def test_a_turn_on_bias_is_not_shown_as_the_thermal_models_error(calibration, runs):
    panels = bias_against_temperature(calibration.model, undrift.evaluate(calibration, runs)).axes
    residuals = [line.get_ydata() for panel in panels[3:6] for line in panel.lines]
    assert np.abs([x.mean() for x in residuals]).max() < 0.005  # °/s
    assert min(x.std() for x in residuals) > 0.001
