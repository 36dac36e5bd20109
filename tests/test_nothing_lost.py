"""Checkpoints, Ctrl-C, and a kill during a save."""

import errno
import itertools
import os
import subprocess
import sys
import tempfile

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import chaosjax as cj
from chaosjax.cli.main import main
from chaosjax.training import journal, loop

RECIPES = {"one": cj.models.mlp(2, 4), "ensemble": cj.models.ensemble(cj.models.mlp(2, 4), 2)}
OPTIONS = {"horizon": 2, "steps": 50, "optimizer": "adam"}


def ctrl_c():
    """What Python makes of the signal, which a job in the background would ignore."""
    raise KeyboardInterrupt


@pytest.fixture
def stop_at(monkeypatch):
    """Runs `action` at one run of steps, and returns a counter of those runs."""
    advance = loop._advance

    def arrange(call, action=ctrl_c):
        calls = itertools.count()

        def counted(*arguments):
            if next(calls) == call:
                action()
            return advance(*arguments)

        monkeypatch.setattr(loop, "_advance", counted)
        return calls

    return arrange


@pytest.mark.parametrize("kind", RECIPES)
@pytest.mark.parametrize("share", [0.2, 0.9])
def test_ctrl_c_gives_the_best_so_far_and_the_fit_resumes(kind, share, stop_at, henon_x, tmp_path):
    def fit(**options):
        return cj.fit(RECIPES[kind], henon_x[:400], **OPTIONS, **options)

    calls = stop_at(None)
    whole, total = fit(), next(calls)
    stop_at(call := int(share * total))
    with pytest.raises(KeyboardInterrupt) as interrupt:
        fit(checkpoint=tmp_path / "run")
    early = interrupt.value.best
    seen = early.history.validation
    np.testing.assert_array_equal(seen, whole.history.validation[: len(seen)])
    assert len(seen) > call and "interrupted" in str(early)
    if kind == "one":
        skill = cj.evaluate(early, henon_x[340:400], 2, history=henon_x[:340])
        best = min(min(stage.validation) for stage in early.history.stages if stage.kept)
        assert skill.rmse.prod() / early.climate.std[0] ** 2 == pytest.approx(best)
    calls = stop_at(None)
    assert eqx.tree_equal(fit(checkpoint=tmp_path / "run"), whole)
    assert next(calls) == total - call


def test_a_killed_fit_resumes_from_its_last_write(stop_at, henon_x, tmp_path, monkeypatch):
    def fit(**options):
        return cj.fit(RECIPES["one"], henon_x[:400], **OPTIONS, **options)

    def as_if_killed():
        (tmp_path / "left").write_bytes((tmp_path / "run").read_bytes())

    monkeypatch.setattr(journal, "SECONDS", 0)
    stop_at(20, as_if_killed)
    assert eqx.tree_equal(fit(checkpoint=tmp_path / "run"), fit(checkpoint=tmp_path / "left"))


def test_another_fit_or_file_is_refused_and_left_alone(henon_x, tmp_path):
    path, usual = tmp_path / "run", {"recipe": RECIPES["one"], "data": henon_x[:400]} | OPTIONS
    usual |= {"optimizer": optax.sgd(0.1), "steps": 2}
    cj.fit(**usual, checkpoint=path)
    before = path.read_bytes()
    for change in (
        {"data": henon_x[1:401]},
        {"seed": 1},
        {"optimizer": optax.sgd(0.2)},
        {"optimizer": optax.sgd(optax.piecewise_constant_schedule(0.1, {500: 0.1}))},
        {"recipe": cj.models.mlp(2, 5)},
        {"recipe": cj.models.mlp(2, 4, activation="sin")},
    ):
        with pytest.raises(ValueError, match="other data, arguments"):
            cj.fit(**usual | change, checkpoint=path)
    assert path.read_bytes() == before
    cj.save(cj.systems.henon(), path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        cj.fit(**usual, checkpoint=path)
    assert cj.load(path).names == ("x", "y")


def test_a_checkpoint_resumes_in_another_process(henon_x, tmp_path):
    program = """if True:
        import sys, numpy as np, optax, chaosjax as cj
        options = {"horizon": 2, "steps": 4, "optimizer": optax.sgd(lambda step: 0.1)}
        model = cj.fit(cj.models.lstm(3, 2), np.load(data), checkpoint=path, **options)"""
    names = {"data": str(tmp_path / "x.npy"), "path": str(tmp_path / "run")}
    np.save(names["data"], henon_x.values[:200])
    subprocess.run([sys.executable, "-c", f"globals().update({names})\n{program}"], check=True)
    before = (tmp_path / "run").read_bytes()
    exec(program, names)
    assert names["model"].history.stages[0].steps[-1] == 4
    assert (tmp_path / "run").read_bytes() == before


@pytest.mark.parametrize("kind", ["classifier", "function"])
def test_other_fits_survive_ctrl_c_too(kind, stop_at, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 4))

    def fit(**options):
        if kind == "function":
            return cj.approximate(cj.models.mlp(hidden=2), rows, rows[:, 0], budget=0.1, **options)
        return cj.fit_classifier(cj.encoders.cnn(2), rows, rows[:, 0] > 0, steps=8, **options)

    calls = stop_at(None)
    whole, total = fit(), next(calls)
    stop_at(2)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        fit(checkpoint=tmp_path / "run")
    early = interrupt.value.best
    np.testing.assert_array_equal(early.history.validation, whole.history.validation[:3])
    calls = stop_at(None)
    assert eqx.tree_equal(fit(checkpoint=tmp_path / "run"), whole)
    assert next(calls) == total - 2


def test_ctrl_c_stops_a_comparison_and_each_of_its_fits_resumes(stop_at, henon_x, tmp_path):
    def compare():
        models = {"a": RECIPES["one"], "b": RECIPES["one"]}
        options = OPTIONS | {"checkpoint": tmp_path / "run"}
        return cj.backtest(models, henon_x[:500], split=400, **options)

    stop_at(3)
    with pytest.raises(KeyboardInterrupt):
        compare()
    stop_at(None)
    assert eqx.tree_equal(*compare().models.values())


def test_a_member_that_diverges_is_named(henon_x):
    class Fragile(eqx.Module):
        weight: jax.Array

        def __call__(self, x):
            return jnp.sqrt(self.weight) * x[:1]

    def recipe():
        starts = iter([1.0, -1.0])
        return cj.models.window(lambda *_, key: Fragile(jnp.array(next(starts))), 2)

    options = {"horizon": 1, "steps": 2, "optimizer": optax.sgd(1e-3)}
    with pytest.warns(cj.DynamicsWarning, match=r"Models \[1\]"):
        sound, broken = cj.fit_many(recipe(), henon_x[:400], range(2), **options)
    assert "diverged" in str(broken) and "diverged" not in str(sound)
    with pytest.raises(cj.DivergenceError):
        cj.fit(cj.models.ensemble(recipe(), 2), henon_x[:400], **options)


def test_the_command_keeps_an_old_model_and_saves_the_best_on_ctrl_c(stop_at, henon_x, tmp_path):
    cj.write_csv(henon_x[:400], tmp_path / "in.csv")
    (tmp_path / "model.cjx").write_text("old")
    stop_at(3)
    with pytest.raises(SystemExit, match="130"):
        main(["fit", str(tmp_path / "in.csv"), "--model", "mlp", "-o", str(tmp_path / "model.cjx")])
    assert "interrupted" in str(cj.load(tmp_path / "model.interrupted.cjx"))
    assert (tmp_path / "model.cjx").read_text() == "old"


def test_a_full_disk_is_found_before_training_or_costs_only_the_checkpoint(
    stop_at, henon_x, tmp_path, monkeypatch
):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fit():
        return cj.fit(RECIPES["one"], henon_x[:400], **OPTIONS, checkpoint=tmp_path / "run")

    calls = stop_at(None)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="No space left"):
        patch.setattr(tempfile, "TemporaryFile", fail)
        fit()
    assert next(calls) == 0
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.warns(UserWarning, match="Training goes on.*No space left"):
        assert "interrupted" not in str(fit()) and not (tmp_path / "run").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize(
    "mishap",
    [
        "os.fsync = lambda _: os.kill(os.getpid(), 9)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))",
    ],
    ids=["kill", "full disk"],
)
def test_the_old_file_survives(mishap, tmp_path):
    cj.save(cj.systems.henon(), path := tmp_path / "model")
    program = f"import os, resource, sys, chaosjax as cj; {mishap};"
    program += "cj.save(cj.systems.cat_map(), sys.argv[1])"
    result = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True)
    assert result.returncode == -9 or b"File too large" in result.stderr
    assert eqx.tree_equal(cj.load(path), cj.systems.henon())
