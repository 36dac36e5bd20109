"""Jobs whose results must not depend on the devices. Run as a script, it prints them as JSON."""

import json
import sys

import jax
import numpy as np
import optax

import chaosjax as cj

SGD = optax.sgd(0.1)
SERIES = np.cos(0.2 * np.arange(300)[:, None] + [0, 1.5])


def forecast_after(recipe, **options):
    return lambda devices: (
        cj.forecast(
            cj.fit(recipe, SERIES, horizon=1, steps=6, devices=devices, **options), SERIES, 3
        ).values
    )


def sweep(devices):
    rho = {"rho": np.linspace(5, 12, 7)}
    return cj.sweep_exponents(cj.systems.lorenz, rho, 100, transient=10, devices=devices).exponents


def classifier(devices):
    pieces, options = SERIES.reshape(20, -1, 2), {"steps": 3, "batch_size": 5, "optimizer": SGD}
    encoder, labels = cj.encoders.gru(2), np.arange(20) % 2
    return cj.fit_classifier(encoder, pieces, labels, devices=devices, **options).probabilities(
        pieces
    )


FLOW = cj.models.neural_ode(2, substeps=1, adjoint="checkpoint")
# Batches and grids are of sizes that the devices do not divide.
JOBS = {
    1: [
        classifier,
        forecast_after(cj.models.ensemble(FLOW, 3), optimizer=SGD),
        forecast_after(cj.models.mlp(1, 3), optimizer="lm"),
    ],
    2: [sweep, forecast_after(cj.models.mlp(1, 3), optimizer=SGD, batch_size=31)],
}


def results(processes, devices):
    return np.concatenate([job(devices) for job in JOBS[processes]], axis=None).tolist()


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)
    if sys.argv[1:]:
        jax.distributed.initialize(
            sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1]
        )
    found = results(jax.process_count(), "all")
    print(json.dumps({"devices": jax.device_count(), "results": found}))
