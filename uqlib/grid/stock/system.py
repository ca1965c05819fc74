"""From a job to an ANDES System."""

import io
import json
import logging
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import andes
import numpy as np
from andes.core.discrete import Limiter

from uqlib.grid.devices.catalogue import System
from uqlib.grid.job import FLOW_ITERATIONS, FLOW_TOLERANCE, Address, Job

FLOW_MISMATCH = 1e-2  # per unit: far more than the tolerance leaves, unless the Jacobian was singular

_ANDES_IN_USE = threading.RLock()


@contextmanager
def quiet() -> Iterator[io.StringIO]:
    """Use ANDES with its errors kept in the buffer yielded, not printed: users get statuses instead."""
    logger, errors = logging.getLogger("andes"), io.StringIO()
    with _ANDES_IN_USE, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        level, handlers, propagate = logger.level, logger.handlers, logger.propagate
        logger.setLevel(logging.ERROR)
        logger.handlers, logger.propagate = [logging.StreamHandler(errors)], False
        try:
            yield errors
        finally:
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)


def empty_system(config: dict[str, Any], needed: Collection[str] | None = None) -> andes.System:
    """A System without devices, with every model or at least those `needed`."""
    ours = {
        "Runtime.np_divide": "ignore",
        "Runtime.np_invalid": "ignore",
        "PQ.pq2z": 0,  # else loads would start at less power below 0.8 p.u., and not say so
        "TDS.reset_tiny": 0,  # else an infinite bus, whose speed changes by 1e-12, stalls the line search
    }
    return System(config | ours, needed)


def build_system(job: Job) -> andes.System:
    """The job's grid with its events and settings: set up, and not yet solved."""
    case = json.loads(job.case)
    impedance, current, power = job.loads
    config = case["config"] | {
        "PQ.p2z": impedance,
        "PQ.q2z": impedance,
        "PQ.p2i": current,
        "PQ.q2i": current,
        "PQ.p2p": power,
        "PQ.q2q": power,
        "PV.pv2pq": int(job.reactive_limits),
    }
    with quiet():
        devices = [*case["devices"], *job.events]
        system = empty_system(config, {model for model, _ in devices})
        for model, row in devices:
            system.add(model, dict(row))  # ANDES empties the row that it is given
        for instance in system.models.values():
            instance.config.adjust_upper = int(job.raise_limits)
        let_limits_move(system, case.get("movable", []))
        if not system.setup():
            raise ValueError("ANDES could not link the case's devices to each other.")
    return system


def let_limits_move(system: andes.System, movable: list[list[Any]]) -> None:
    """These limits, as [model, parameter, idx], move to admit the start. ANDES can move only all or none."""
    for name in {model for model, _, _ in movable}:
        model = system.models[name]
        listed = {(key, idx) for other, key, idx in movable if other == name}
        limiters = [part for part in model.discrete.values() if isinstance(part, Limiter)]
        for side in ("lower", "upper"):
            if getattr(model.config, f"adjust_{side}"):
                continue
            setattr(model.config, f"adjust_{side}", 1)
            for limiter in limiters:
                key = getattr(getattr(limiter, side), "name", None)
                chosen = np.array([(key, idx) in listed for idx in model.idx.v])
                setattr(limiter, f"movable_{side}", chosen)  # for the ensemble engine
                adjust = partial(_adjust_chosen, getattr(limiter, f"do_adjust_{side}"), chosen)
                setattr(limiter, f"do_adjust_{side}", adjust)


def _adjust_chosen(
    adjust: Callable[..., None],
    chosen: np.ndarray,
    start: np.ndarray,
    limit: np.ndarray,
    *rest: Any,
    **named: Any,
) -> None:
    """To ANDES, the other devices seem to start on their limits, so those stay."""
    adjust(np.where(chosen, start, limit), limit, *rest, **named)


def set_parameters(system: andes.System, parameters: Iterable[Address], values: Iterable[float]) -> None:
    """Give one sample's values, per unit on the system base, to a System that is not yet solved."""
    for (model, name, idx), value in zip(parameters, values, strict=True):
        system.models[model].set(name, idx, value)


def solve_power_flow(system: andes.System) -> bool:
    """ANDES's power flow. Its test of the residuals cannot tell if units have settled their limits and
    shares, so such a case is iterated until Newton's correction vanishes."""
    flow = system.PFlow
    flow.config.linsolve = 1  # KLU would crash on reusing its analysis, once a unit switches or with motors
    if not any(model.config.pv2pq or np.any(model.droop.v) for model in (system.PV, system.Slack)):
        return flow.run() and bool(np.isfinite(system.dae.g).all())  # it takes NaN for convergence
    flow.init()
    for _ in range(FLOW_ITERATIONS):
        flow.nr_step()
        step = np.abs(flow.inc).max()
        if not step >= FLOW_TOLERANCE:  # small, or NaN
            break
    flow.converged = bool(step < FLOW_TOLERANCE and np.abs(system.dae.g).max() < FLOW_MISMATCH)
    flow.x_sol, flow.y_sol = system.dae.x.copy(), system.dae.y.copy()
    return flow.converged


def initialise(system: andes.System) -> bool:
    """Whether the devices can start at rest from the power flow. ANDES itself only logs it if not."""
    try:
        system.TDS.init()
    except TypeError:  # how ANDES fails when it tries to raise a limit that is a constant of the model
        logging.getLogger("andes").error("A controller starts above a fixed upper limit.")
        return False
    return bool(system.TDS.test_ok) and _rests_within_limits(system)


def _rests_within_limits(system: andes.System) -> bool:
    """ANDES tests its start before it moves states onto their limits, so a run that must drift can pass."""
    on_a_limit = False
    for limiter in system.antiwindups:
        state = limiter.state.v
        lower = -np.inf if limiter.no_lower else limiter.sign_lower.v * limiter.lower.v
        upper = np.inf if limiter.no_upper else limiter.sign_upper.v * limiter.upper.v
        on_a_limit |= bool(np.any((state <= lower) | (state >= upper)))
        state[:] = np.clip(state, lower, upper)
        system.dae.x[limiter.state.a] = state
    if not on_a_limit:
        return True
    system.vars_to_models()
    system.TDS.fg_update(system.exist.tds)
    return system.TDS.test_init()
