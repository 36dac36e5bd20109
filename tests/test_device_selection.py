"""Which device each call runs on, and that the user's choice of device always holds."""

import jax
import numpy as np
import optax
import public_calls
import pytest

import chaosjax as cj
from chaosjax.core import compiling, devices, parallel
from chaosjax.training import loop
from chaosjax.training.optimizers import GradientDescent

WIDE = 10**4, 10**4, 10**4
FIT_OPTIONS = {"horizon": 1, "optimizer": optax.sgd(0.1), "steps": 4, "patience": np.inf}


@pytest.fixture
def host(host_and_accelerator):
    return host_and_accelerator[0]


@pytest.fixture
def accelerator(host_and_accelerator):
    return host_and_accelerator[1]


@pytest.fixture
def treat_all_work_as_wide(monkeypatch):
    monkeypatch.setattr(devices, "MIN_STEP_WORK", 1)
    monkeypatch.setattr(devices, "MIN_TOTAL_WORK", 1)


def get_placements(tree):
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
    return {(device, array.committed) for array in arrays for device in array.devices()}


def compute_exponents(system):
    return cj.lyapunov(system, 50, transient=10).exponents


def test_only_wide_and_long_work_selects_the_accelerator(host, accelerator):
    assert devices.select_device(*WIDE) is accelerator
    assert devices.select_device(1, 100, 10**9) is host
    assert devices.select_device(10**4, 100, 1) is host
    with devices.use_fastest_device(1, 1, 1):
        assert devices.select_device(*WIDE) is accelerator
    with devices.use_fastest_device(*WIDE):
        assert devices.select_device(1, 1, 1) is accelerator


def test_nothing_is_selected_under_a_transformation_or_an_explicit_device(host, accelerator):
    selections = []

    def record_selection(x):
        selections.append(devices.select_device(*WIDE))
        return x

    jax.jit(record_selection)(1.0)
    jax.grad(record_selection)(1.0)
    jax.vmap(record_selection)(np.ones(2))
    for device in host, accelerator, "cpu":
        with jax.default_device(device):
            record_selection(1.0)
    assert selections == [None] * 6


def test_narrow_calls_run_on_the_host_and_return_uncommitted_arrays(host, accelerator, henon_x):
    system = cj.systems.henon()
    model = cj.fit(cj.models.mlp(2, 3), henon_x[:200], **FIT_OPTIONS)
    exponents = compute_exponents(system)
    assert get_placements((system, model, exponents)) == {(host, False)}
    assert get_placements(exponents + jax.device_put(1.0, accelerator)) == {(accelerator, True)}
    assert jax.config.jax_default_device is None


def test_an_explicit_device_and_committed_arrays_are_respected(host, accelerator, monkeypatch):
    system = cj.systems.henon()
    with jax.default_device(accelerator):
        assert get_placements(compute_exponents(system)) == {(accelerator, False)}
    committed = jax.device_put(system, accelerator)
    assert get_placements(compute_exponents(committed)) == {(accelerator, True)}
    monkeypatch.setattr(devices, "MIN_STEP_WORK", 1)
    monkeypatch.setattr(devices, "MIN_TOTAL_WORK", 1)
    assert get_placements(compute_exponents(system)) == {(accelerator, False)}
    assert get_placements(compute_exponents(jax.device_put(system, host))) == {(host, True)}


def test_a_stream_leaves_no_default_device_between_its_pieces(host):
    assert [jax.config.jax_default_device for _ in cj.stream(cj.systems.henon(), 4, 2)] == [
        None
    ] * 2


def test_every_public_call_that_takes_a_system_selects_its_device():
    def is_decorated(function):
        return function.__code__.co_filename == devices.__file__

    takes_system = [
        function
        for function, arguments in public_calls.calls().items()
        if not isinstance(function, type)
        and any(isinstance(value, cj.AbstractSystem) for value in arguments.values())
    ]
    assert len(takes_system) > 15
    assert [function for function in takes_system if not is_decorated(function)] == []


@pytest.mark.parametrize(("member_count", "is_wide"), [(100, False), (65_536, True)])
def test_a_sweep_is_placed_by_its_width(host_and_accelerator, monkeypatch, member_count, is_wide):
    def report_device(*_):
        raise LookupError(devices.get_default_device())

    monkeypatch.setattr("chaosjax.analysis.sweeps.over", report_device)
    with pytest.raises(LookupError) as caught:
        cj.sweep_exponents(cj.systems.lorenz, {"rho": np.linspace(20, 30, member_count)})
    assert caught.value.args[0] is host_and_accelerator[is_wide]


def test_worker_threads_inherit_the_callers_settings(host):
    def read_settings(x):
        config = jax.config
        is_set = config.jax_default_device is host, config.jax_default_matmul_precision == "high"
        return x + np.array([*is_set, not config.jax_enable_x64])

    with jax.default_device(host), jax.default_matmul_precision("high"), jax.enable_x64(False):
        np.testing.assert_array_equal(parallel.over(read_settings, np.zeros(4, "f"), 1), 1)


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
def test_compiler_options_reach_only_their_own_platform(platform, monkeypatch):
    monkeypatch.setattr(
        compiling, "get_default_device", lambda: type("", (), {"platform": platform})
    )
    names = []

    def record_options(function, compiler_options):
        names.extend(compiler_options or ())
        return function

    monkeypatch.setattr(jax, "jit", record_options)
    compiling.compiled_outermost(lambda: None)()
    assert all(name.startswith(f"xla_{platform}_") for name in names)
    assert bool(names) or platform != "cpu"


@pytest.mark.parametrize("seeds", [None, [0, 1, 2]])
def test_wide_training_stays_on_the_accelerator_and_matches_the_host(
    host, accelerator, henon_x, treat_all_work_as_wide, monkeypatch, seeds
):
    def fit_and_summarize():
        # Validation every 21 steps makes two chunks of 11, so a surplus step is discarded.
        options = FIT_OPTIONS | {"steps": 510}
        arguments = cj.models.mlp(2, 3), henon_x[:200]
        models = (
            cj.fit_many(*arguments, seeds, **options) if seeds else [cj.fit(*arguments, **options)]
        )
        assert get_placements(models) == {(host, False)}
        return [[*m.history.loss, *np.ravel(m.system.head.weight)] for m in models]

    monkeypatch.setattr(GradientDescent, "max_chunk_length", 20)
    with jax.default_device(host):
        expected = fit_and_summarize()
    check, placements = loop._checked, set()

    def record_placements(run, stop, params, state, *others):
        run = check(run, stop, params, state, *others)
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((params, run.best)))
        placements.update(get_placements((params, state, run.best)))
        return run

    monkeypatch.setattr(loop, "_checked", record_placements)
    np.testing.assert_allclose(fit_and_summarize(), expected, rtol=1e-8)
    assert placements == {(accelerator, False)}


def test_an_interrupted_fit_on_the_accelerator_resumes_on_the_host(
    host, henon_x, treat_all_work_as_wide, monkeypatch, tmp_path
):
    def fit(**options):
        return cj.fit(cj.models.mlp(2, 3), henon_x[:200], **FIT_OPTIONS, **options)

    def interrupt_third_chunk(objective, optimizer, params, state, counters, trip_count):
        if counters[0] == 2:
            raise KeyboardInterrupt
        return run_steps(objective, optimizer, params, state, counters, trip_count)

    run_steps = loop._compiled_steps
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as interrupt:
        patch.setattr(loop, "_compiled_steps", interrupt_third_chunk)
        fit(checkpoint=tmp_path / "fit")
    assert interrupt.value.best.history.stages[-1].steps[-1] == 2
    with jax.default_device(host):
        resumed, expected = fit(checkpoint=tmp_path / "fit"), fit()
    np.testing.assert_allclose(resumed.history.loss, expected.history.loss, rtol=1e-8)
