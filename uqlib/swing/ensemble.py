"""The ensemble of PINNs of "PINNs-Based Uncertainty Quantification for Transient Stability Analysis".

That is arXiv 2311.12947. For each machine, a member has one network for the angle and one for the inertia,
both of time and power. The paper names no optimiser; Levenberg-Marquardt needs few steps.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqlib.swing.equations import Network
from uqlib.swing.estimate import Estimate
from uqlib.swing.perceptron import Perceptron, Series, Trace, jacobian
from uqlib.swing.systems import Grid, SwingSystem, noisy_record
from uqlib.threads import one_thread

Array = np.ndarray
Points = Sequence[Array]  # time (N,); for labels, the measured values (N, M); and power (N, M)
Term = tuple[Callable[..., Tensor], Points]  # a residual, and where the loss averages its square

# Chosen, and tried on the paper's two systems only.
INERTIA_WIDTH = 4
WARM_UP_POINTS, WARM_UP_STEPS = 400, 70
CURVATURE_POINTS = 1000  # several for each of a machine's weights
DAMPING_FACTOR, MOST_RETRIES = 3, 20  # of Levenberg-Marquardt's damping, which is not the machine's


class Member(torch.nn.Module):
    """One pair of networks per machine. It knows the system's damping and lines, but not its inertia."""

    def __init__(
        self, system: SwingSystem, seed: Any = 0, width: int = 10, constant_inertia: bool = False
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**62)))
        machines = len(system.damping)
        self.system, self.network = system, Network.of(system.coupling, machines)
        self.constant_inertia = constant_inertia
        self.varied = np.ptp(system.power, axis=0) > 0
        low = np.append(0, system.power.min(axis=0)[self.varied])
        high = np.append(system.time[-1], system.power.max(axis=0)[self.varied])
        self.centre, self.radius = (high + low)[:, None] / 2, (high - low)[:, None] / 2
        self.angles = Perceptron(machines, [len(low), width, width], generator)
        self.log_inertias = Perceptron(machines, [len(low), INERTIA_WIDTH], generator)

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=next(self.parameters()).dtype)

    def _inputs(self, time: Array, power: Array, derivatives: bool = False) -> Series:
        """Time and the powers that vary, scaled to [-1, 1]."""
        series = [self._tensor((np.vstack([time, power.T[self.varied]]) - self.centre) / self.radius)]
        if derivatives:
            series += [torch.zeros_like(series[0]), torch.zeros_like(series[0])]
            series[1][0] = 1 / self.radius[0, 0]
        return [part.expand(len(self.varied), -1, -1) for part in series]

    def _inertia(self, inputs: Tensor, trace: Trace | None = None) -> Tensor:
        seen = torch.zeros_like(inputs) if self.constant_inertia else inputs
        return self.log_inertias([seen], trace)[0].exp()

    def _electrical_power(self, own: Tensor, others: Tensor) -> Tensor:
        """Eq. 2 as `Network.power` has it, but in torch; the infinite bus is last, at angle 0."""
        transfer = self.network.transfer[:, :, None]
        apart = own[:, None] - torch.cat([others, torch.zeros_like(others[:1])])
        apart = apart * self._tensor(1 - np.eye(*self.network.transfer.shape)[:, :, None])  # none from itself
        size, phase = self._tensor(np.abs(transfer)), self._tensor(np.angle(transfer))
        return (size * torch.cos(apart + phase)).sum(dim=1)

    @torch.no_grad()
    def angle(self, time: Array, power: Array) -> Array:
        """The predicted angles (N, M)."""
        return self.angles(self._inputs(time, power))[0].T.double().numpy()

    @torch.no_grad()
    def inertia(self, time: Array, power: Array) -> Array:
        """The predicted inertias (N, M)."""
        return self._inertia(self._inputs(time, power)[0]).T.double().numpy()

    def label_residual(self, time: Array, angle: Array, power: Array, trace: Trace | None = None) -> Tensor:
        """Predicted less measured angle (N, M)."""
        return (self.angles(self._inputs(time, power), trace)[0] - self._tensor(angle.T)).T

    def speed_residual(self, time: Array, speed: Array, power: Array, trace: Trace | None = None) -> Tensor:
        """Predicted less measured speed (N, M)."""
        return (self.angles(self._inputs(time, power, derivatives=True), trace)[1] - self._tensor(speed.T)).T

    def swing_residual(self, time: Array, power: Array, trace: Trace | None = None) -> Tensor:
        """The paper's eq. 3 (N, M). With a `trace`, each machine takes the others' angles as fixed."""
        inputs = self._inputs(time, power, derivatives=True)
        angle, speed, acceleration = self.angles(inputs, trace)
        electrical = self._electrical_power(angle, angle if trace is None else angle.detach())
        inertia, damping = self._inertia(inputs[0], trace), self._tensor(self.system.damping[:, None])
        return (inertia * acceleration + damping * speed + electrical - self._tensor(power.T)).T

    def _terms(self, labels: Points, collocation: Points, speeds: Points) -> list[Term]:
        terms: list[Term] = [(self.label_residual, labels), (self.swing_residual, collocation)]
        return [*terms, (self.speed_residual, speeds)] if speeds else terms

    def loss(self, labels: Points, collocation: Points, speeds: Points = ()) -> Tensor:
        """The paper's eq. 4, summed over machines. Measured `speeds` add a mean square of their own."""
        terms = self._terms(labels, collocation, speeds)
        return torch.cat([residual(*points).square().mean(dim=0) for residual, points in terms]).sum()

    def curvature(self, labels: Points, collocation: Points, speeds: Points = ()) -> Tensor:
        """The Gauss-Newton matrix J'J of each machine's weights, from a sample of each term's points."""
        machines, size = _flatten(list(self.parameters())).shape
        total = self._tensor(np.zeros((machines, size, size)))
        for residual, points in self._terms(labels, collocation, speeds):
            trace: Trace = []
            stride = int(np.ceil(len(points[0]) / CURVATURE_POINTS))
            rows = jacobian(residual(*(part[::stride] for part in points), trace).T, trace).numpy()
            used = rows.shape[1]  # the angle's weights come first, and labels depend on no others
            total[:, :used, :used] += torch.from_numpy(rows @ rows.transpose(0, 2, 1)) / rows.shape[2]
        return total

    @one_thread()
    def fit(self, labels: Points, collocation: Points, steps: int = 60, speeds: Points = ()) -> Member:
        """Minimise eq. 4 on `labels` (time, angle, power) and at the `collocation` points (time, power).

        Loss and gradient use every point, so the sampled curvature changes the path and not the minimum.
        """
        parameters, data = list(self.parameters()), (labels, collocation, speeds)
        loss = self.loss(*data)
        damping = loss.item()
        for _ in range(steps):
            weights, gradient = _flatten(parameters), _flatten(torch.autograd.grad(loss / 2, parameters))
            curvature, identity = self.curvature(*data), torch.eye(weights.shape[1])
            for _ in range(MOST_RETRIES):
                factor, failed = torch.linalg.cholesky_ex(curvature + damping * identity)
                if not failed.any():
                    _assign(parameters, weights - torch.cholesky_solve(gradient[..., None], factor)[..., 0])
                    if (trial := self.loss(*data)) < loss:
                        loss, damping = trial, damping / DAMPING_FACTOR
                        break
                damping *= DAMPING_FACTOR
            else:  # no step lowers the loss
                _assign(parameters, weights)
                break
        return self

    def warm_up(self, labels: Points, collocation: Points, speeds: Points = ()) -> Member:
        """Go most of the way cheaply, on the first few hundred points, which should be in random order."""
        few_labels = [part[:WARM_UP_POINTS] for part in labels]
        return self.fit(few_labels, [part[:WARM_UP_POINTS] for part in collocation], WARM_UP_STEPS, speeds)


def _flatten(parameters: Sequence[Tensor]) -> Tensor:
    """One row of weights for each machine."""
    return torch.cat([parameter.detach().flatten(1) for parameter in parameters], dim=1)


def _assign(parameters: Sequence[Tensor], weights: Tensor) -> None:
    pieces = weights.split([parameter[0].numel() for parameter in parameters], dim=1)
    for parameter, piece in zip(parameters, pieces, strict=True):
        parameter.data = piece.reshape(parameter.shape)


def training_data(
    grid: Grid,
    *,
    noise: float,
    share: float,
    lowest: float = 0.0,
    highest: float = 1.0,
    points: int = 9000,
    seed: Any = 0,
) -> tuple[Points, Points]:
    """One member's labels and collocation points, drawn from the clean `grid` as in the paper's section IV.

    It sees the trajectories between the shares `lowest` and `highest` of the range, with noisy labels at time
    0 and at a `share` of the other rows.
    """
    generator = np.random.default_rng(seed)
    starts = np.append(np.flatnonzero(grid[0] == grid[0][0]), len(grid[0]))
    first, last = (starts[round(end * (len(starts) - 1))] for end in (lowest, highest))
    time, power, angle = (part[first:last] for part in grid)
    labelled = (generator.random(len(time)) < share) | (time == time[0])
    clean = time[labelled], power[labelled], angle[labelled]
    labels = noisy_record(clean, labelled.sum(), noise, generator)
    rows = generator.choice(len(time), points, replace=False)
    return labels, (time[rows], power[rows])


def paper_member(system: SwingSystem, grid: Grid, *, steps: int = 10, seed: Any = 0, **view: Any) -> Member:
    """A member, warmed up and then trained for `steps` on `training_data(grid, **view)`."""
    data = training_data(grid, seed=seed, **view)
    return Member(system, seed).warm_up(*data).fit(*data, steps)


def ensemble_estimate(inertias: ArrayLike) -> Estimate:
    """The paper's eq. 5: a Gaussian with the mean and the 1/n variance of the members, which are axis 0."""
    return Estimate(np.asarray(inertias).mean(axis=0), np.asarray(inertias).std(axis=0))
