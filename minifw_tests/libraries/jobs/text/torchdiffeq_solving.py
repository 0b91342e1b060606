"""A neural ODE with direct and adjoint gradients, and the time at which a ball lands."""

import torch
from reporting import report
from torchdiffeq import odeint, odeint_adjoint, odeint_event


class Field(torch.nn.Linear):
    def forward(self, t, y):
        return super().forward(y).tanh() * t.cos()


def solved(solver, method):
    field = Field(2, 2)
    path = solver(field, torch.randn(3, 2), torch.linspace(0, 1, 5), method=method, rtol=1e-5)
    return path, torch.autograd.grad(path.square().sum(), field.weight)


def falling(t, y):
    return torch.stack([y[1], torch.tensor(-9.8)])


torch.manual_seed(0)
start = torch.tensor([5.0, 0.0], requires_grad=True)
landing, _ = odeint_event(falling, start, torch.tensor(0.0), event_fn=lambda t, y: y[0])
report(
    fixed=solved(odeint, "rk4"),
    adjoint=solved(odeint_adjoint, "dopri5"),
    landing=[landing, torch.autograd.grad(landing, start)],
)
