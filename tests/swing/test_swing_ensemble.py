import numpy as np
import pytest
import torch

from uqlib.swing import noisy_record, one_bus, two_bus
from uqlib.swing.ensemble import Member, ensemble_estimate


def test_the_residual_is_the_swing_equation_of_the_networks_outputs():
    system = two_bus()
    member, time, power = Member(system), np.linspace(0, 1, 100), system.power
    before, angle, after = (member.angle(time + shift, power) for shift in (-1e-4, 0, 1e-4))
    line = 0.2 * np.sin(angle - angle[:, ::-1])
    inertial = member.inertia(time, power) * (after - 2 * angle + before) / 1e-8
    expected = inertial + 0.15 * (after - before) / 2e-4 + line - power
    assert member.swing_residual(time, power).detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_the_normal_equations_match_a_jacobian_by_finite_differences():
    system = two_bus()
    member, labels = Member(system, width=3), noisy_record(system.grid(), 9, 0.01, seed=0)
    collocation = labels[0][:4], labels[2][:4]
    products, gradient = member.normal_equations(labels, collocation)
    weights = torch.nn.utils.parameters_to_vector(member.parameters()).detach()

    @torch.no_grad()
    def residuals(vector):
        torch.nn.utils.vector_to_parameters(vector, member.parameters())
        return torch.cat(
            [member.label_residual(*labels) / 3, member.swing_residual(*collocation) / 2]
        ).ravel()

    nudges = 1e-6 * torch.eye(len(weights), dtype=torch.float64)
    slopes = torch.stack(
        [(residuals(weights + nudge) - residuals(weights - nudge)) / 2e-6 for nudge in nudges]
    )
    assert torch.allclose(products, slopes @ slopes.T, atol=1e-5)
    assert torch.allclose(gradient, slopes @ residuals(weights), atol=1e-5)


def test_a_member_learns_angle_and_inertia():
    system = one_bus()
    time, power, angle = grid = system.grid()
    labels = noisy_record(grid, 400, 0.0, seed=0)
    member = Member(system).fit(labels, (labels[0], labels[2]), steps=90)
    assert np.linalg.norm(member.angle(time, power) - angle) < 0.01 * np.linalg.norm(angle)
    assert member.inertia(time, power).mean() == pytest.approx(0.4, rel=0.2)


def test_equation_5_divides_by_n_and_uses_the_gaussian():
    assert ensemble_estimate([0.3, 0.5]).interval(0.95) == pytest.approx((0.4 - 0.196, 0.4 + 0.196), abs=1e-4)
