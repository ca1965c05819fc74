"""Generalised least squares for an angle whose errors are white noise plus integrated noise.

The error's state is (angle, speed, acceleration). A Kalman filter applies the inverse Cholesky factor of its
covariance in time proportional to the record's length (Durbin and Koopman's disturbance smoother undoes it).
"""

from typing import NamedTuple

import numpy as np

from uqlib.jit import cached_jit


class Variances(NamedTuple):
    """Of the noise on each frame, and of what each interval adds to the error's state."""

    frame: np.ndarray
    angle: np.ndarray
    speed: np.ndarray  # gathered evenly over the interval, so it moves the angle too
    acceleration: np.ndarray


@cached_jit()
def whiten(
    steps: np.ndarray, noise: Variances, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's standardised innovations, with their variances and the filter's gains."""
    frames, width = columns.shape
    white, variance, kalman_gain = np.empty((frames, width)), np.empty(frames), np.empty((frames, 3))
    angle, speed, acceleration = np.zeros(width), np.zeros(width), np.zeros(width)
    aa = av = af = vv = vf = ff = 0.0  # the covariance of angle (a), speed (v) and acceleration (f)
    for k in range(frames):
        variance[k] = aa + noise.frame[k]
        ka, kv, kf = aa / variance[k], av / variance[k], af / variance[k]
        kalman_gain[k, 0], kalman_gain[k, 1], kalman_gain[k, 2] = ka, kv, kf
        vv, vf, ff = vv - kv * av, vf - kv * af, ff - kf * af
        aa, av, af = ka * noise.frame[k], kv * noise.frame[k], kf * noise.frame[k]
        h, scale = steps[k] if k < frames - 1 else 0.0, 1 / np.sqrt(variance[k])
        for j in range(width):
            innovation = columns[k, j] - angle[j]
            white[k, j] = innovation * scale
            speed[j] += kv * innovation
            acceleration[j] += kf * innovation
            angle[j] += ka * innovation + h * speed[j] + h**2 / 2 * acceleration[j]
            speed[j] += h * acceleration[j]
        if k < frames - 1:
            aa += 2 * h * av + h**2 * (vv + af) + h**3 * vf + h**4 / 4 * ff
            av += h * (vv + af) + 1.5 * h**2 * vf + h**3 / 2 * ff + h / 2 * noise.speed[k]
            af += h * vf + h**2 / 2 * ff
            vv += 2 * h * vf + h**2 * ff + noise.speed[k]
            aa += noise.angle[k] + h**2 / 3 * noise.speed[k]
            vf += h * ff
            ff += noise.acceleration[k]
    return white, variance, kalman_gain


def smooth(steps: np.ndarray, noise: Variances, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of each column that is taken for the frames' noise, and the variance of its estimate."""
    white, variance, kalman_gain = whiten(steps, noise, columns)
    weighted, precision = _backward(
        np.append(steps, 0.0), white / np.sqrt(variance)[:, None], variance, kalman_gain
    )
    return noise.frame[:, None] * weighted, np.abs(noise.frame * (1 - noise.frame * precision))


@cached_jit()
def _backward(
    steps: np.ndarray, scaled: np.ndarray, variance: np.ndarray, kalman_gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse covariance times the columns, and that matrix's diagonal."""
    weighted, precision = np.empty_like(scaled), np.empty_like(variance)
    later, information = np.zeros((3, scaled.shape[1])), np.zeros((3, 3))
    for k in range(len(steps) - 1, -1, -1):
        h = steps[k]
        transition = np.array([[1, h, h**2 / 2], [0.0, 1, h], [0.0, 0, 1]])
        later, information = transition.T @ later, transition.T @ information @ transition
        weighted[k] = scaled[k] - kalman_gain[k] @ later
        coupled = information @ kalman_gain[k]
        precision[k] = 1 / variance[k] + kalman_gain[k] @ coupled
        later[0] += weighted[k]
        information[0] -= coupled
        information[:, 0] -= coupled
        information[0, 0] += precision[k]
    return weighted, precision


@cached_jit()
def lagged(steps: np.ndarray, signal: np.ndarray, lag: float) -> np.ndarray:
    """A piecewise linear signal through a first-order lag, from rest."""
    output = np.full_like(signal, signal[0])
    for k, h in enumerate(steps):
        decay = np.exp(-h / lag)
        mean_decay = -np.expm1(-h / lag) * lag / h if h > 0 else 1.0
        output[k + 1] = (
            decay * output[k] + (1 - mean_decay) * signal[k + 1] + (mean_decay - decay) * signal[k]
        )
    return output
