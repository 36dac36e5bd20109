"""Generated bad input gives a right result or a clear error; and limits refuse it cheaply."""

import copy
import csv
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import public_calls
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st

import chaosjax as cj

pytestmark = pytest.mark.filterwarnings("ignore::chaosjax.DynamicsWarning")
SAVED = Path(__file__).parent / "saved"


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_junk_in_any_argument_of_a_public_call(random):
    function, arguments = random.choice(list(public_calls.calls().items()))
    name, junk = (
        random.choice(public_calls.spoiled(function) or [None]),
        random.choice(public_calls.JUNK),
    )
    try:
        public_calls.use(function(**arguments | ({name: junk} if name else {})))
    except Exception as error:
        assert public_calls.is_clear(error), f"{function.__name__}({name}={junk!r})"


def test_no_argument_of_a_public_call_is_ignored():
    for function, arguments in public_calls.calls().items():
        # A user's parameters may be any object.
        for name in set(public_calls.spoiled(function)) - {"params"}:
            with pytest.raises((TypeError, ValueError)) as error:
                public_calls.use(function(**arguments | {name: object()}))
                pytest.fail(f"{function.__name__} ignored `{name}`")
            assert public_calls.is_clear(error.value), f"{function.__name__}({name})"


def places(node, path=()):
    yield path
    for key, child in (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    ):
        yield from places(child, (*path, key))


def edited(name, random, target):
    """A saved file with valid checksums, in which one entry is junk, another entry, or gone."""
    with zipfile.ZipFile(SAVED / f"v1-{name}.cjx") as old, zipfile.ZipFile(target, "w") as new:
        header = json.loads(old.read("model.json"))
        paths = [path for path in places(header) if path and "history" not in path[:-1]]
        (*path, key), parent, other = random.choice(paths), header, header
        for part in path:
            parent = parent[part]
        for part in random.choice(paths):
            other = other[part]
        parent[key] = random.choice(
            [None, -1, 0, 10**13, 0.5, "text", [], {}, copy.deepcopy(other)]
        )
        if random.random() < 0.1:
            del parent[key]
        for member in old.namelist():
            new.writestr(member, json.dumps(header) if member == "model.json" else old.read(member))
    return f"{name}: {path} {key}"


KINDS = ["lorenz", "mackey_glass", "mlp", "lstm", "tcn", "ensemble", "filtered", "cnn_classifier"]


@settings(max_examples=100)
@given(st.sampled_from(KINDS), st.randoms(use_true_random=True))
def test_an_edited_model_file_is_refused_or_runs(tmp_path_factory, name, random):
    path = tmp_path_factory.getbasetemp() / "edited"
    change = edited(name, random, path)
    try:
        model = cj.load(path)
        run = cj.simulate(model, 3) if isinstance(model, cj.AbstractSystem) else zoo.outputs(model)
        assert np.isfinite(np.asarray(run)).all(), change
    except Exception as error:
        assert public_calls.is_clear(error), change


CELLS = [
    "1",
    "-2.5",
    "3,5",
    "1e400",
    "",
    " ",
    "NA",
    "inf",
    "x",
    "time",
    "=1+1",
    '"',
    '"a,b"',
    "2020-01-01",
    "2020-01-02 03:00",
    "31/12/2020",
    "25:61",
    "9999-99-99",
    "0",
    "1 000",
    "é",
    "\ufeff",
    "#",
]


@settings(max_examples=400)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6),
    st.sampled_from([",", ";", "\t", " "]),
    st.binary(max_size=3),
)
def test_any_table_is_read_or_refused_by_name(tmp_path_factory, rows, separator, tail):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_bytes("\n".join(map(separator.join, rows)).encode() + tail)
    try:
        values = cj.read_csv(path).values
        assert not np.isinf(values).any() and np.isfinite(values).any(axis=0).all()
    except ValueError as error:
        assert "table.csv" in str(error)


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=4, max_size=9),
    st.text("=+-@$_\\\"',; ab", min_size=1, max_size=5).map(lambda name: name + "a"),
)
def test_any_name_stays_text_and_its_values_come_back(tmp_path_factory, values, name):
    path, series = tmp_path_factory.getbasetemp() / "named.csv", cj.Series(values, names=name)
    cj.write_csv(series, path)
    written = next(csv.reader(path.open()))[1]
    assert written.endswith(name) and not written.strip().startswith(tuple("=+-@"))
    again = cj.read_csv(path, -1, separator=",")
    np.testing.assert_array_equal(again.values, series.values)
    assert again.names[0].strip() == name.strip()


PAST_THE_LIMITS = """
import io, sys, zipfile
import numpy as np
import chaosjax as cj

series, M = cj.simulate(cj.systems.henon(), 3000), cj.models
with zipfile.ZipFile(sys.argv[1], "w") as archive, io.BytesIO() as header:
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, shape)
    archive.writestr("model.json", "{}")
    archive.writestr("model.x0.npy", header.getvalue())
for call in [
    lambda: cj.load(sys.argv[1]),
    lambda: cj.fit(M.polynomial(30, 9), series),
    lambda: cj.fit(M.mlp(2, (300, 300)), series, optimizer="lm"),
    lambda: cj.fit(M.mlp(90_000), series),
    lambda: cj.fit(M.lstm(hidden=10**6), series),
    lambda: cj.fit(M.esn(10**6), series),
    lambda: cj.simulate(cj.systems.lorenz(), 10**10),
    lambda: cj.forecast(cj.systems.henon(), series, 10**10),
    lambda: cj.covariant_vectors(cj.systems.lorenz96(), 10**7),
    lambda: cj.bifurcation(cj.systems.logistic, {"r": np.ones(10**5)}, 10**5),
]:
    try:
        call()
    except ValueError as error:
        print(str(error).replace("\\n", " "))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_past_a_limit_nothing_large_is_allocated(tmp_path):
    command = [sys.executable, "-c", PAST_THE_LIMITS, tmp_path / "huge"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    *errors, peak = subprocess.check_output(
        command, text=True, timeout=120, env=environment
    ).splitlines()
    assert len(errors) == 10 and "damaged" in errors[0]
    assert all("limit" in error or "too short" in error for error in errors[1:]), errors
    assert int(peak) < 1_500_000
