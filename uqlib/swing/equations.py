"""The swing equation, m a'' + d a' + Pe(a) = P, and the network power Pe, for any number of machines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uqlib.arguments import numbers


@dataclass(frozen=True)
class Network:
    """Pe_i = Re sum_n transfer[i, n] exp(j (a_i - a_n)); the last column is an infinite bus at angle 0."""

    transfer: np.ndarray

    @classmethod
    def from_admittance(
        cls, admittance: ArrayLike, voltages: ArrayLike, infinite_bus: bool = False
    ) -> Network:
        """From the complex admittance matrix between internal buses; the last may be an infinite bus."""
        matrix, size = np.asarray(admittance, complex), np.asarray(voltages, float)
        if size.ndim != 1 or matrix.shape != (size.size, size.size):
            raise ValueError(f"admittance must be square with one row per voltage, not {matrix.shape}")
        transfer = matrix.conj() * np.outer(size, size)
        return cls(transfer[:-1] if infinite_bus else np.pad(transfer, ((0, 0), (0, 1))))

    @classmethod
    def of(cls, coupling: ArrayLike | Network, machines: int) -> Network:
        """From peak transfers V_i V_n b_in of lossless lines, with ties to an infinite bus on the diagonal.

        One number is the only line of a system of one machine and an infinite bus, or of two machines.
        """
        if not isinstance(coupling, Network):
            peak = numbers("coupling", coupling)
            if peak.size == 1 and machines <= 2:
                peak = peak.item() * np.eye(machines)[::-1]
            if peak.shape != (machines, machines) or (peak < 0).any() or not np.allclose(peak, peak.T):
                raise ValueError(
                    f"coupling must be a symmetric {machines} x {machines} matrix of finite peak transfers "
                    "that are not negative, one such number for one or two machines, or a Network"
                )
            ties = np.diag(peak)
            coupling = cls(-1j * np.column_stack([peak - np.diag(ties), ties]))
        if len(coupling.transfer) != machines or not np.isfinite(coupling.transfer).all():
            raise ValueError(f"coupling must be finite and describe {machines} machine(s)")
        return coupling

    def power_and_slope(self, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Electrical power (..., M) and its derivative (..., M, M) at the angles (..., M)."""
        phasor = np.exp(1j * angle)
        lines = self.transfer[:, :-1] * phasor[..., :, None] * phasor.conj()[..., None, :]
        total = np.einsum("...in->...i", lines) + self.transfer[:, -1] * phasor
        return total.real, lines.imag - total.imag[..., None] * np.eye(len(self.transfer))

    def power(self, angle: ArrayLike) -> np.ndarray:
        """Electrical power (..., M) at the angles (..., M)."""
        return self.power_and_slope(np.asarray(angle, float))[0]

    @property
    def stiffness(self) -> np.ndarray:
        """The most synchronising power per radian that each machine can feel."""
        return np.abs(self.transfer).sum(axis=1) - np.abs(np.diag(self.transfer))
