"""What a long-running service needs: known training rows, bounded memory, lists and pickling."""

import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chaosjax as cj
from chaosjax.core import compiling
from chaosjax.core.fingerprints import RowMatcher, build_fingerprints

LINE = cj.models.polynomial(1, 1)
SOLVED = {"horizon": 1, "forcing": "teacher"}
RNG = np.random.default_rng(0)
ROWS = np.arange(3000)
SIGNALS = {
    "noise": RNG.normal(size=3000),
    "rain": np.round(RNG.exponential(size=3000) * (RNG.random(3000) < 0.1), 1)
    * (ROWS % 1050 < 950),
    "counts": RNG.poisson(2, 3000).astype(float),
    "ramp": 1e6 + 0.37 * ROWS,
    "noisy sine": np.sin(2 * np.pi * ROWS / 24) + RNG.normal(0, 0.01, 3000),
    "gaps": np.where(RNG.random(3000) < 0.2, np.nan, RNG.normal(size=3000)),
}


@settings(max_examples=150)
@given(
    st.sampled_from(list(SIGNALS)),
    st.integers(0, 700),
    st.integers(900, 3000),
    st.sampled_from(["%r", "%.10g", "%.7g", "%.4f"]),
)
def test_training_rows_are_recognised_in_any_copy(name, start, stop, spelling):
    fingerprints = build_fingerprints([SIGNALS[name][200:1050, None]])
    copy = np.array([float(spelling % value) for value in SIGNALS[name].tolist()])
    copy[800] += 5  # a revised value
    expected = (ROWS >= 200) & (ROWS < 1050)
    np.testing.assert_array_equal(
        RowMatcher(copy[start:stop, None]).find_rows(fingerprints), expected[start:stop]
    )
    assert not RowMatcher(copy[1050 + start :, None]).find_rows(fingerprints).any()


def test_training_rows_are_recognised_around_edits_and_in_the_irregular_channel():
    rows = np.c_[np.sin(2 * np.pi * ROWS / 24), SIGNALS["noise"]]
    fingerprints = build_fingerprints([rows[:800]])

    def find(copy):
        return RowMatcher(copy).find_rows(fingerprints)

    assert find(np.delete(rows[:800], [200, 400, 600], axis=0)).all()
    assert find(np.where(RNG.random((800, 1)) < 0.2, np.nan, rows[:800])).mean() > 0.95
    np.testing.assert_array_equal(find(np.r_[rows[:500], rows[1700:2000]]), np.arange(800) < 500)
    cycle = np.tile([0.0, 1, 3, 2, 5], 60)[:, None]
    assert RowMatcher(cycle).find_rows(build_fingerprints([cycle[:200]])).sum() == 200


def test_training_rows_are_never_scored_as_unseen():
    noise = SIGNALS["noise"]
    model = cj.fit(LINE, noise[:2500], **SOLVED)
    with pytest.raises(ValueError, match="fitted to rows 0 to 2499"):
        cj.backtest(model, noise, 1, split=2400)
    with pytest.warns(cj.ModelWarning, match="100 of the 600 runs"):
        cj.backtest(model, noise, 1, split=2400, allow_training_rows=True)
    with pytest.raises(ValueError, match="not fitted to"):
        cj.calibrate(model, noise[:2500], 1)
    assert not cj.evaluate(model, noise[2500:], 1).in_sample.any()


def test_a_file_without_fingerprints_still_knows_its_last_rows():
    model = cj.load(Path(__file__).parent / "saved" / "v1-mlp.cjx")
    rows = np.r_[np.zeros(5), np.round(model.history.ending, 10), np.ones(7)][:, None]
    assert model.history.find_training_rows(rows).sum() == len(rows) - 7


def test_refits_of_a_growing_series_reuse_their_programs(compilations, henon_x):
    def refit(row_count):
        model = cj.fit(cj.models.mlp(2, 3), henon_x[:row_count], steps=2, optimizer="lm", **SOLVED)
        cj.intervals(model, henon_x[:row_count], 1)

    refit(1185)
    with compilations() as compiled:
        for row_count in 1186, 1195, 1205:
            refit(row_count)
    assert not compiled


def test_the_least_recently_used_program_is_freed():
    live_programs = jax.devices()[0].client.live_executables
    function = compiling.compiled(lambda x: x)
    assert compiling._get_program.cache_info().maxsize == compiling.MAX_PROGRAM_COUNT
    function(np.zeros(1))
    count = len(live_programs())
    compiling._get_program.cache_clear()
    assert len(live_programs()) < count


def test_updates_keep_the_report_bounded(henon_x):
    model = cj.fit(cj.models.polynomial(2, 2), henon_x[:300], **SOLVED)
    for row_count in 305, 310, 315:
        model = cj.update(model, henon_x[:row_count], budget=0.01)
    assert [f.row_count for f in model.history.fingerprints] == [300, 315]
    np.testing.assert_allclose(cj.forecast(model, henon_x[:315], 5), henon_x[315:320], atol=1e-9)


def test_scoring_needs_no_memory_for_every_origin():
    system, rows = cj.Map(lambda x: 0.9 * x, np.zeros(10)), RNG.normal(size=(3000, 10))
    cj.evaluate(system, rows[:1001], 1000)
    tracemalloc.start()
    skill = cj.evaluate(system, rows, 1000, stride=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(skill.origins) * 1000 * 10  # less than one array of all forecasts
    assert skill.rmse[-1] == pytest.approx(rows[1000:].std(), rel=0.01)


def test_a_list_is_scored_as_its_series_are_together(henon_x):
    model = cj.fit(cj.models.polynomial(2, 1), henon_x[:500], **SOLVED)
    parts = [henon_x[500:600], henon_x[1000:1400]]
    each = [cj.evaluate(model, part, 3) for part in parts]
    with pytest.warns(UserWarning, match=r"Series \[2\] are too short"):
        pooled = cj.evaluate(model, [*parts, henon_x[2000:2003]], 3)
    counts = [len(skill.origins) for skill in each]
    np.testing.assert_allclose(pooled.rmse**2, np.average([s.rmse**2 for s in each], 0, counts))
    np.testing.assert_allclose(pooled.r2, np.average([s.r2 for s in each], 0, counts))
    assert np.bincount(pooled.series_indices).tolist() == counts


def test_methods_on_data_take_a_list_of_any_scales(henon_x):
    values = henon_x.values[:, 0]
    parts = [values[:1500], 1000 + 50 * values[2000:], values[1700:1730]]
    assert cj.correlation_dimension(parts).value == pytest.approx(1.2, abs=0.1)
    assert len(cj.return_map(parts).pairs) == sum(len(part) - 1 for part in parts)
    sines = [scale * np.sin(0.37 * np.arange(n) + n) for n, scale in ((700, 1), (450, 100))]
    assert cj.diagnose(sines).verdict == "regular"
    run = cj.simulate(cj.systems.henon(), 6000, transient=100)
    parts = [run[:3000], run[3500:5000], run[5500:5540]]
    assert cj.scorecard(cj.systems.henon(), parts, steps=8000).passed
    assert not cj.scorecard(cj.systems.henon(a=1.2), parts, steps=8000).passed


def test_every_recipe_and_a_fitted_model_can_be_pickled(henon_x):
    recipes = [
        getattr(cj.models, name)()
        for name in cj.models.__all__
        if name.islower() and name not in ("ensemble", "projections", "recurrent", "window")
    ]
    recipes += [
        cj.models.recurrent(eqx.nn.GRUCell),
        cj.models.window(eqx.nn.Linear),
        cj.encoders.auto(),
        cj.encoders.lstm(),
    ]
    for recipe in [*recipes, cj.models.ensemble(cj.models.mlp())]:
        assert repr(pickle.loads(pickle.dumps(recipe))) == repr(recipe)
    recipe = cj.models.polynomial(2, 2)
    model, again = (
        cj.fit(r, henon_x[:300], **SOLVED) for r in (recipe, pickle.loads(pickle.dumps(recipe)))
    )
    assert eqx.tree_equal(pickle.loads(pickle.dumps(again)), model)
    lorenz = pickle.loads(pickle.dumps(cj.systems.lorenz()))
    np.testing.assert_array_equal(cj.simulate(lorenz, 3), cj.simulate(cj.systems.lorenz(), 3))


def test_a_saved_file_records_the_versions_that_wrote_it(tmp_path):
    cj.save(cj.systems.henon(), tmp_path / "model")
    versions = json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["written_by"]
    assert versions["jax"] == jax.__version__ and versions["chaosjax"][0].isdigit()
