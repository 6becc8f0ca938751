"""A learner fits in one file: this one."""

import numpy as np
import pytest

from skreject._batch.calibration.rows import Request
from skreject._batch.calibration.rule import Calibration
from skreject._batch.learners.learner import Outputs
from skreject._batch.learners.trees import fit_trees
from skreject._batch.pipeline import fit_pipeline
from skreject._batch.recipe import Recipe
from skreject._targets import Targets
from tests.online.streams import data_h


class Lines:
    def __init__(self, layers):
        self.layers = layers

    def predict(self, rows, *, signals):
        return Outputs(rows.dense @ self.layers[:, :-1] + self.layers[:, -1:], {})


def fit_lines(data, rng):
    layers = []
    for train, _ in data.splits:
        design = np.column_stack([data.rows(train).dense, np.ones(len(train))])
        layers.append(np.linalg.lstsq(design, data.labels[train])[0])
    lines = Lines(np.array(layers))
    return lines, data.judge(lambda rows, _: lines.predict(rows, signals=True))


def test_the_pipeline_weighs_it_and_does_the_rest():
    (X, y), new = data_h(1000), data_h(2000, seed=1)[0]
    recipe = Recipe({"lines": fit_lines, "trees": fit_trees}, 5)
    fitted = fit_pipeline(recipe, X, y[:, None], np.ones(1000), None, np.random.default_rng(0))
    assert fitted.model.blend.weights["lines"] > 0.7
    rule = Calibration.fit(fitted.calibration_rows, Request(Targets(max_abstention=0.3)))
    refused = rule.risk(fitted.model.estimate(new))[0] > rule.thresholds[0]
    assert refused.mean() == pytest.approx(0.3, abs=0.05)
    assert np.mean(new[refused, 1] > 0.5) > 0.95
