"""A calibration in the forms that other tools take."""
