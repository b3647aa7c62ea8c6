"""The steps of a Kalman filter on the manifold, in place on a state x and its covariance P.

P is held in plain errors of position and velocity, which a reader can use. An update moves it as
it would the right-invariant error's.
"""
