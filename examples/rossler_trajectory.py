"""Write a learned Rössler trajectory: y at dt = 0.01 from t = 0 to 10,000, a million values."""

import argparse
from pathlib import Path

import numpy as np

import chaosjax as cj


def trained(path, quick):
    """The model at `path`, which is fitted and saved first if there is none."""
    if not path.exists():
        print(f"Training a neural ODE and saving it as {path}")
        # Orbits that begin off the attractor teach the way onto it, which any --init needs.
        starts = np.random.default_rng(0).uniform([-12, -12, 0], [12, 10, 20], (40, 3))
        orbits = [cj.simulate(cj.systems.rossler(), 250, x0=x0) for x0 in starts]
        options = {"budget": 3, "horizon": 1} if quick else {}
        path.parent.mkdir(parents=True, exist_ok=True)
        cj.save(cj.fit(cj.models.neural_ode(), orbits, **options), path)
    return cj.load(path)


def main():
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument(
        "--init", nargs=3, type=float, default=[-5.75, -1.6, 0.02], metavar=("X", "Y", "Z")
    )
    command.add_argument("--model", type=Path, default=Path("rossler.cjx"))
    command.add_argument("--output", type=Path, default=Path("traj.npy"))
    command.add_argument("--full-state", action="store_true", help="write x, y and z")
    command.add_argument("--quick", action="store_true", help="train briefly, for a first look")
    arguments = command.parse_args()
    if arguments.output.resolve() == arguments.model.resolve():
        command.error("--output would overwrite the model")
    try:
        run = cj.simulate(
            trained(arguments.model, arguments.quick), 10**6, x0=arguments.init, dt=0.01
        )
        values = run.values if arguments.full_state else run["y"].values[:, 0]
        with arguments.output.open("wb") as file:
            np.save(file, values)
    except (OSError, TypeError, ValueError) as error:
        command.exit(1, f"{error}\n")
    print(
        f"Wrote {arguments.output}: {values.shape}, from {values.min():.2f} to {values.max():.2f}"
    )


if __name__ == "__main__":
    main()
