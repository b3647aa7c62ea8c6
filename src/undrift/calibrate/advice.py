"""What to record next."""

from undrift.calibrate.evidence import Survey
from undrift.calibrate.solver import Solution

_REVEALS = {
    "turns": "Turn the sensor both ways about each of its axes, with a reference trajectory",
    "poses": "Rest the sensor on its six faces and on several edges, a few seconds each",
    "tumble": "Tumble the sensor through all attitudes, with a reference trajectory",
    "rest": "Leave the sensor still for a minute",
    "sweep": "Leave the sensor still through a wider temperature cycle, up and down",
}


def advise(surveys: list[Survey], solution: Solution, validated: bool) -> tuple[str, ...]:
    advice = [
        f"{_REVEALS[motion]}, to reveal: {', '.join(groups)}."
        for motion, groups in solution.missing.items()
    ]
    if not validated:
        advice.append("Record for longer: too little could be left out to judge a network on.")
    if not any(s.rests for s in surveys):
        advice.append(
            "Begin each recording with the sensor lying still for a few seconds: turn-on gyro "
            "bias is measured only at rest."
        )
    if len(surveys) < 3:
        advice.append(
            "Record three or more power-ups, so that the spread of turn-on bias is measured and "
            "not assumed."
        )
    if surveys[0].recording.imu.temp is None:
        advice.append("Log the sensor's temperature: bias follows it.")
    return tuple(advice)
