import jax
import numpy as np
import pandas as pd
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st

import chaosjax as cj
from chaosjax.core.trees import cast
from chaosjax.labelling.encoding import Encoding
from chaosjax.labelling.members import Job, ridge_on_kernels
from chaosjax.labelling.networks import each
from chaosjax.labelling.targets import Values

E = cj.encoders
NETWORKS = {
    "lstm": E.lstm(6, pooling="last"),
    "stacked bidirectional gru": E.gru((4, 4), bidirectional=True),
    "cnn": E.cnn((6, 6)),
    "gated tcn": E.tcn(6, gated=True),
    "attention": E.attention(8, depth=1),
}


@pytest.fixture(scope="module")
def classifier():
    return cj.fit_classifier(E.auto(), *zoo.waves(40, 0), steps=60)


@pytest.mark.parametrize("name", NETWORKS)
def test_no_network_reads_its_padding(name):
    rng = np.random.default_rng(0)
    network = jax.jit(cast(NETWORKS[name].network(2, 300, rng), float).__call__)
    rows = rng.normal(size=(40, 2))
    alone = network(rows[:23], np.ones(23, bool))
    np.testing.assert_allclose(network(rows, np.arange(40) < 23), alone, atol=1e-12)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_tells_slow_waves_from_fast_ones(name):
    model = cj.fit_classifier(NETWORKS[name], *zoo.waves(60, 0), steps=300)
    assert model.score(*zoo.waves(60, 1)).accuracy > 0.9


@settings(max_examples=8)
@given(st.integers(0, 9), st.integers(0, 70), st.booleans())
def test_padding_and_company_never_change_a_result(classifier, before, after, masked):
    sequences = zoo.waves(3, 2)[0]
    padded = np.pad(sequences[0], (before, after), constant_values=np.nan)
    given = cj.Sequences([np.nan_to_num(padded, nan=7)], mask=[~np.isnan(padded)])
    together = classifier.probabilities([np.tile(sequences[1], 4), *sequences])
    np.testing.assert_array_equal(
        classifier.probabilities(given if masked else [padded])[0], together[1]
    )


def test_probabilities_predictions_and_the_confusion_matrix_agree(classifier):
    sequences, labels = zoo.waves(20, 3)
    chances, wrong = classifier.probabilities(sequences), ["slow", *labels[1:]]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert list(classifier.predict(sequences)) == labels
    assert [classifier.classes[i] for i in chances.argmax(axis=1)] == labels
    result = classifier.score(sequences, wrong)
    assert result.matrix.tolist() == [[9, 0], [1, 10]] and result.accuracy == 0.95
    assert "95.0%" in str(result) and result.plot().axes


def test_a_model_of_even_rows_interpolates_a_gap(classifier):
    line = np.linspace(0, 1, 20)
    holed = np.where((line > 0.3) & (line < 0.6), np.nan, line)
    np.testing.assert_allclose(*classifier.probabilities([line, holed]), atol=1e-4)


def test_only_the_times_tell_these_classes_apart():
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(160, 12)), np.arange(160) % 2
    times = np.cumsum(np.where(labels[:, None], 1, rng.exponential(1, (160, 12))), axis=1)
    timed, accuracy = cj.Sequences(values, times), []
    for data in timed, cj.Sequences(values):
        model = cj.fit_classifier(E.kernels(2000), data[:80], labels[:80])
        accuracy.append(model.score(data[80:], labels[80:]).accuracy)
        if data is timed:
            with pytest.raises(ValueError, match="uneven times"):
                model.predict(values)
    assert accuracy[0] > 0.95 and accuracy[1] < 0.7


def test_every_way_to_give_staggered_channels_is_the_same():
    table = np.array([[1, np.nan], [2, 5], [np.nan, 6], [3, np.nan]])
    dates = pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 1, 2.5, 7], "s")
    forms = [
        cj.Sequences([table], [10, 11, 12.5, 17]),
        cj.Sequences([np.nan_to_num(table)], [dates], [~np.isnan(table)]),
        cj.Sequences([{"g": ([0, 1, 7], [1, 2, 3]), "r": ([1, 2.5], [5, 6])}]),
        cj.Sequences([pd.DataFrame(table, dates)]),
    ]
    for form in forms:
        np.testing.assert_array_equal(form.items[0].values, table)
        np.testing.assert_allclose(form.items[0].times, [0, 1, 2.5, 7])


def test_channels_are_matched_by_name():
    frame = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    first, second = cj.Sequences([frame, frame[["b", "a"]]]).items
    np.testing.assert_array_equal(first.values, second.values)


def test_regression_recovers_a_frequency_and_a_level():
    rng = np.random.default_rng(0)
    wanted = rng.uniform([0.3, 100], [1, 200], (200, 2))
    waves = np.sin(wanted[:, :1] * np.arange(30) + rng.uniform(0, 7, (200, 1))) + wanted[:, 1:]
    model = cj.fit_regressor(E.auto(), waves[:150], wanted[:150], steps=300)
    result = model.score(waves[150:], wanted[150:])
    assert result.r2 > 0.97 and result.predicted.shape == (50, 2) and result.plot().axes


def test_the_closed_form_leave_one_out_is_a_plain_refit():
    rng = np.random.default_rng(0)
    encoded = list(rng.normal(size=(12, 20, 2)).astype(np.float32))
    wanted = np.array([rows.std(keepdims=True)[0] for rows in encoded], float)
    job = Job(encoded, 1, Values(wanted), np.arange(12), rng, None, 1, None, 1, False, None, None)
    member = ridge_on_kernels(job, 400)
    design = each(member.scorer.encoder, encoded).astype(float)
    design /= design.std(axis=0) + 1e-3

    def left_out(i, penalty):
        x, y = np.delete(design, i, 0), np.delete(wanted, i, 0)
        centred = x - x.mean(axis=0)
        dual = np.linalg.solve(centred @ centred.T + penalty * np.eye(11), y - y.mean())
        return (design[i] - x.mean(axis=0)) @ centred.T @ dual + y.mean()

    refits = [[left_out(i, p) for i in range(12)] for p in 384 * np.geomspace(1e-4, 100, 13)]
    best = min(refits, key=lambda refit: np.mean((refit - wanted) ** 2))
    np.testing.assert_allclose(member.unseen, best, atol=1e-4)


def test_by_dynamics_separates_two_logistic_maps():
    runs = [cj.simulate(cj.systems.logistic(r), 1200).values.reshape(40, 30) for r in (3.8, 3.9)]
    sequences, labels = np.stack(runs, axis=1).reshape(80, 30), np.resize([3.8, 3.9], 80)
    model = cj.fit_by_dynamics(cj.models.potts(1, 3), sequences[:40], labels[:40], budget=1)
    errors = model.errors(sequences[40:])
    assert model.score(sequences[40:], labels[40:]).accuracy == 1 and not model.standardise
    # Under the other class's map, a step is off by 0.1 x (1 - x).
    expected = np.mean((0.1 * sequences[40, :-1] * (1 - sequences[40, :-1])) ** 2)
    assert errors[0, 1] * model.encoding.scale[0] ** 2 == pytest.approx(expected, rel=0.05)
    assert cj.plot.two_errors(model, sequences, labels).axes
    with pytest.raises(ValueError, match="Sequence 1 has 1 rows"):
        model.predict([[0.1, 0.2], [0.3]])


@pytest.mark.parametrize("recipe", [cj.models.mlp(hidden=12), cj.models.potts(hidden=4)], ids=str)
def test_approximation_recovers_a_surface_and_its_slope(recipe):
    def truth(x):
        return (x**2).sum(axis=-1) + np.cos(x[..., 0])

    train, test = np.random.default_rng(0).uniform(-2, 2, (2, 300, 2))
    function = cj.approximate(recipe, train, truth(train), budget=0.5)
    np.testing.assert_allclose(function(test), truth(test), atol=0.01)
    np.testing.assert_allclose(jax.grad(function)(np.ones(2)), [2 - np.sin(1), 2], atol=0.01)
    assert cj.plot.surface(function, test).axes


@pytest.mark.parametrize(
    ("sequences", "labels", "message"),
    [
        (np.ones((4, 5)), [0, 1, 0], "4 sequences but 3 labels"),
        ([[1, 2], [], [1, 2]], [0, 1, 0], "Sequence 1: it is empty"),
        ([[1, 2], [np.nan], [1, 2]], [0, 1, 0], "Sequence 1: it is empty"),
        (np.ones((4, 5)), ["a"] * 4, "two classes"),
        (np.ones((4, 5)), [0, 1, np.nan, 1], "Label 2"),
        (np.ones((4, 5)), [0, 1, "1", 0], "mix"),
        (np.ones((4, 1, 5)), [0, 1, 1, 0], "transposing"),
        ([np.ones((3, 2)), np.ones((3, 4)), np.ones((3, 2))], [0, 1, 0], "Sequence 1: Expected 2"),
        ([[1, np.inf], [1, 2], [1, 2]], [0, 1, 0], "infinity"),
        ([1.0, 2.0, 3.0], [0, 1, 0], "in a list"),
        ([], [], "no sequences"),
        ([{"g": ([2, 1], [0, 0])}], [0], "not sorted"),
        ([{"g": ([1, 1], [0, 0])}], [0], "two values at time 1"),
    ],
)
def test_bad_input_names_its_cause(sequences, labels, message):
    with pytest.raises(ValueError, match=message):
        cj.fit_classifier(E.auto(), sequences, labels)


def test_hill_valley(data_folder):
    train, test = (
        np.loadtxt(
            data_folder / f"hill_valley/Hill_Valley_with_noise_{part}.data",
            delimiter=",",
            skiprows=1,
        )
        for part in ("Training", "Testing")
    )
    model = cj.fit_classifier(E.kernels(4000), train[:, :-1], train[:, -1])
    assert model.score(test[:, :-1], test[:, -1]).accuracy >= 0.99


def test_times_come_with_a_series_or_a_frame():
    times, values = np.array([0, 0.5, 7, 9]), np.arange(4.0)
    for one in pd.Series(values, times), pd.DataFrame({"time": times, "x": values}):
        np.testing.assert_array_equal(cj.Sequences([one]).items[0].times, times)
    encoding = Encoding(cj.Sequences([cj.Series(values, dt=0.5)]))
    (rows,) = encoding(cj.Sequences([cj.Series(values, dt=1)]))
    assert len(rows) == 7


def test_a_band_that_a_curve_lacks_is_unobserved():
    g, r = ([0, 2, 5], [1.0, 2, 3]), ([1, 4], [7.0, 8])
    encoding = Encoding(cj.Sequences([{"g": g}, {"r": r, "g": g}]))
    for curves in [{"r": r}], [{"r": r}, {"g": g}]:
        values = encoding.aligned(cj.Sequences(curves))[0].values
        np.testing.assert_array_equal(values, [[np.nan, 7], [np.nan, 8]])


def test_dynamics_are_not_judged_on_filled_gaps():
    runs = [cj.simulate(cj.systems.logistic(r), 1000).values.reshape(20, 50) for r in (3.8, 3.9)]
    rows, rates = np.concatenate(runs), np.repeat([3.8, 3.9], 20)
    holed = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)
    model = cj.fit_by_dynamics(cj.models.polynomial(1, 2), holed, rates)
    assert model.errors(holed).min(axis=1).max() < 1e-20
    np.testing.assert_array_equal(model.predict(holed), rates)


def test_both_directions_read_every_row_before_they_are_pooled():
    network = E.gru(2, bidirectional=True, pooling="last").network(1, 5, np.random.default_rng(0))
    jacobian = jax.jit(jax.jacfwd(lambda rows: network(rows, np.ones(5, bool))))(np.ones((5, 1)))
    assert (jacobian != 0).all()
