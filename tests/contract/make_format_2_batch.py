"""How four further batch fixtures of format 2 were made. This runs only on skreject 0.2.0.

One has the stages that format 3 retired. The others are models of 0.1.0 that 0.2.0 stored again.
"""

import numpy as np

import skreject
from tests.contract.make_stored import FOLDER, write_model
from tests.contract.test_stored import read


def retired_stages():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=(1340, 2)), rng.random(1340)])
    pairs = rng.normal(size=(12, 12))[X[:, 0].astype(int), X[:, 1].astype(int)]
    y = X[:, 0] - X[:, 1] + pairs + (0.1 + X[:, 2]) * rng.exponential(size=1340)
    small = {"hidden_layer_sizes": (8,), "n_members": 5, "max_epochs": 8, "steps_per_epoch": 30}
    model = skreject.AbstainingRegressor(max_abstention=0.3, trees=False, random_state=0, **small)
    model.fit(X[:1300], y[:1300])
    assert any(len(factor.values) == 2 for factor in model._model_.factors)
    assert model._calibration_.errors.bands.shape[1] > 1
    assert (model._model_.variance_factor < 1).all()
    write_model("network_pairs_bands", model, X[1300:])


def stored_again():
    for name in ("network_neighbors", "selective_outputs", "certified"):
        model, rows, *_ = read(FOLDER / "format-1" / f"{name}.pickle.gz")
        write_model(f"{name}_of_format_1", model, rows)


if __name__ == "__main__":
    assert skreject.__version__ == "0.2.0"
    retired_stages()
    stored_again()
