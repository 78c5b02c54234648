"""Lower a body's drag at constant volume by following a surrogate's sensitivity."""

import tempfile
import warnings
from dataclasses import replace

from e3nn.o3 import spherical_harmonics

from eqops import data
from eqops.training import OutOfRangeWarning, train

DISSIPATION = 0.002  # of a turbulent boundary layer
STEP = 0.03  # the most that a point moves at a time, as a share of its distance from the centre


def drag(body, velocity):
    """Potential flow has no drag of its own. This is the loss in a thin boundary layer under it."""
    return DISSIPATION * body.weights @ velocity.norm(dim=1) ** 3


def volume(body):
    return data.force(body, -body.pos[:, 2])[2]


def downhill(body, run):
    """One step against the sensitivity of the predicted drag, at constant volume."""
    slope = data.shape_sensitivity(body, lambda b: drag(b, run(b)["velocity"]), smoothing=0.5)
    # The design variables are smooth bulges along rays from the centre.
    rays = body.pos - body.weights @ body.pos / body.weights.sum()
    bulges = spherical_harmonics([1, 2, 3, 4], rays, normalize=True)
    swept = body.weights * (rays * body.normals).sum(1)
    bulges = bulges - swept @ bulges / swept.sum()
    change = bulges @ (swept * slope @ bulges)
    moved = replace(body, pos=body.pos - STEP * (change / change.abs().max())[:, None] * rays)
    return data.rescaled(moved, (volume(body) / volume(moved)).item() ** (1 / 3))


def optimise(body, run, most=16):  # after more steps the shape is too rough for the solver
    """Go on while the drag falls and the shape is like those that the run was trained on."""
    least = drag(body, run(body)["velocity"])
    for step in range(most):
        trial = downhill(body, run)
        with warnings.catch_warnings(action="ignore", category=OutOfRangeWarning):
            prediction = run(trial)
        if not prediction.familiarity.familiar:
            return body, f"step {step + 1} is unfamiliar: {prediction.familiarity.unusual[0]}"
        if (value := drag(trial, prediction["velocity"])) >= least:
            return body, f"step {step + 1} gains nothing"
        body, least = trial, value
    return body, f"{most} steps are done"


def report(start, run):
    """Optimise, and check the gain with the panel solver."""
    best, reason = optimise(start, run)
    print(f"{start.name} stopped because {reason}")
    for name, velocity in [
        ("predicted", lambda body: run(body)["velocity"]),
        ("solved", lambda body: data.solve_potential_flow(body).fields["velocity"]),
    ]:
        before, after = (drag(body, velocity(body)).item() for body in (start, best))
        print(f"Drag, {name}: {before:.5f} to {after:.5f} ({after / before - 1:+.1%})")
    print(f"Volume: {volume(start):.5f} to {volume(best):.5f}")


if __name__ == "__main__":
    bodies = data.potential_flow(range(1, 33))
    with tempfile.TemporaryDirectory() as folder:
        run = train(bodies, folder, targets="velocity", directions=["flow"], steps=300)
    for start in data.potential_flow([0, 33, 34]):
        report(start, run)
