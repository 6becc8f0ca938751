"""Write the present format's fixtures: `python -m tests.contract.make_stored`."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from sklearn.base import clone

from skreject._storage import FORMAT_VERSION
from tests.contract.models import BATCH, CLASSES, STREAMS, X_NEW, X, fit, outputs, y

FOLDER = Path(__file__).parent / "stored"
ROWS = np.vstack([X_NEW[:12], [np.nan, 0.2], [9, 9]])

MODELS = {name: clone(model) for name, model in (BATCH | STREAMS | CLASSES).items()}
# No fixture holds a scikit-learn model or a river detector: their pickles last one release.
del MODELS["drift"]
MODELS["selective"].set_params(estimator=CLASSES["knn"])
MODELS["certified"].set_params(estimator=MODELS["selective"])
for name in ("network", "gate"):
    MODELS[name].set_params(hidden_layer_sizes=(8,), n_members=2)


def main():
    folder = FOLDER / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in MODELS.items():
        model = fit(model, X[:120], y[:120])
        stored = pickle.dumps((model, ROWS, outputs(model, ROWS)), protocol=4)
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(stored, mtime=0))


if __name__ == "__main__":
    main()
