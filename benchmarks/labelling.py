"""The default classifier on the sets that aeon ships, beside its MiniRocket."""

from pathlib import Path

import numpy as np
from common import peer, run, timed

import chaosjax as cj

SETS = "JapaneseVowels PickupGestureWiimoteZ GunPoint ArrowHead ItalyPowerDemand OSULeaf ACSF1"


def case(name):
    def rows(seed):
        if not (aeon := peer("aeon")):
            yield name, "aeon, which holds the data, is absent", "", ""
            return
        folder = Path(aeon.__file__).parent / "datasets" / "data" / name
        read = peer("aeon.datasets").load_from_ts_file
        (train, labels), (test, truth) = (
            read(str(folder / f"{name}_{p}.ts")) for p in ("TRAIN", "TEST")
        )
        model, seconds = timed(
            lambda: cj.fit_classifier(cj.encoders.auto(), [x.T for x in train], labels, seed=seed)
        )
        ours = model.score([x.T for x in test], truth).accuracy

        # MiniRocket needs equal lengths, so it gets the better of two usual ways to reach them.
        longest, theirs = max(x.shape[1] for x in [*train, *test]), []
        for equal in (
            lambda x: np.pad(x, [(0, 0), (0, longest - x.shape[1])]),
            lambda x: [np.interp(np.linspace(0, len(c) - 1, longest), range(len(c)), c) for c in x],
        ):
            rocket = peer("aeon.classification.convolution_based").MiniRocketClassifier
            fitted = rocket(random_state=seed).fit(np.array(list(map(equal, train))), labels)
            theirs.append(fitted.score(np.array(list(map(equal, test))), truth))
        yield name, f"{ours:.1%}", f"{max(theirs):.1%}", f"{seconds:.0f}"

    return rows


if __name__ == "__main__":
    run(
        __doc__,
        {name: case(name) for name in SETS.split()},
        ["Set", "auto", "MiniRocket", "Fit, s"],
    )
