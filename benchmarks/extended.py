"""Valid times on Lorenz-96 and Kuramoto-Sivashinsky from 20,000 rows, beside reservoirpy."""

import itertools

from common import peer, run, timed

import chaosjax as cj


def case(system, exponent, every=1):
    def rows(seed):
        rows = cj.simulate(system, 40_000 * every, transient=(5000 + 50_000 * seed) * every)
        train, test = rows[::every].split(20_000)
        unit, horizon = exponent * train.dt, int(30 / exponent / train.dt)
        model, seconds = timed(lambda: cj.fit(cj.models.auto(), train, seed=seed))
        skill = cj.evaluate(model, test, horizon, stride=(len(test) - horizon) // 100)
        yield model.history.notes[0], f"{exponent * skill.valid_time:.1f}", f"{seconds:.0f}"
        if peer("reservoirpy"):
            from reservoir_peer import tuned_valid_time

            grid = itertools.product((0.03, 0.3), (0.01, 0.03, 0.08), (1.0,))
            (steps, label), seconds = timed(lambda: tuned_valid_time(train, test, seed, 3000, grid))
            yield f"reservoirpy, 3,000 units {label}", f"{unit * steps:.1f}", f"{seconds:.0f}"

    return rows


if __name__ == "__main__":
    cases = {
        "lorenz96": case(cj.systems.lorenz96(), 1.69),
        "ks": case(cj.systems.kuramoto_sivashinsky(), 0.049),
        # Solved in far finer steps than any model takes, so that none can share its error.
        "ks_fine": case(cj.systems.kuramoto_sivashinsky(dt=0.25 / 32), 0.049, 32),
    }
    run(__doc__, cases, ["Model", "Valid time, LT", "Fit, s"])
