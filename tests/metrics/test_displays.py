import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skreject import (
    AbstainingRegressor,
    OnlineRejectingRegressor,
    SelectiveRegressor,
    metrics,
    prequential,
)
from skreject.datasets import make_hill
from skreject.metrics import (
    HistoryDisplay,
    RiskCoverageDisplay,
    RMSERejectDisplay,
    StreamErrorDisplay,
)
from tests.known_truth import KnownTruth

ROWS = [0, 0, 0, 0], [2, 1, 3, 4], [1, 0, 0, -1]
X, y = make_hill(300, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_risk_coverage_lines(ax):
    display = RiskCoverageDisplay.from_predictions(*ROWS, ax=ax, c="red")
    assert_array_equal(display.line_.get_data(), metrics.risk_coverage_curve(*ROWS)[:2])
    assert_allclose(display.best_line_.get_data(), [[0.25, 0.5, 0.75, 1], [1, 2.5, 14 / 3, 7.5]])
    assert_allclose(display.random_line_.get_ydata(), 7.5)
    assert_allclose(display.chosen_point_.get_xydata(), [[0.75, 14 / 3]])
    assert display.best_line_.get_color() == "red"


def test_rmse_reject_lines_follow_the_weights(ax):
    weight = {"sample_weight": [1, 2, 3, 4]}
    display = RMSERejectDisplay.from_predictions(*ROWS, **weight, ax=ax)
    assert_array_equal(display.line_.get_data(), metrics.rmse_reject_curve(*ROWS, **weight)[:2])
    assert_allclose(display.chosen, [0.4, metrics.selective_rmse(*ROWS, **weight)])
    assert_allclose(display.random_line_.get_ydata(), np.sqrt(9.7))


def test_parts_can_be_left_out(ax):
    display = RMSERejectDisplay.from_predictions(
        [0], [1], [-1], ax=ax, plot_best=False, plot_random=False
    )
    assert list(ax.lines) == [display.line_]


def test_several_models_share_a_plot(ax):
    batch = make_pipeline(SelectiveRegressor(Ridge(), random_state=0)).fit(X, y)
    stream = OnlineRejectingRegressor(rejector="baseline")
    first = RiskCoverageDisplay.from_estimator(batch, X, y, ax=ax)
    second = RiskCoverageDisplay.from_estimator(stream, X, y, ax=ax, name="stream")
    assert legend(ax)[:2] == ["SelectiveRegressor", "stream"]
    assert len(legend(ax)) == 5
    assert first.line_.get_color() != second.line_.get_color() == second.best_line_.get_color()
    live = prequential(stream, X, y)
    assert_array_equal(
        second.curve, metrics.risk_coverage_curve(y, live.prediction, live.score)[:2]
    )


@pytest.mark.parametrize("name", ["_private", r"$\nonsense$ 5", "from $5 to $10", r"a\$b$^^$"])
def test_names_stay_text(ax, name):
    RiskCoverageDisplay.from_predictions(*ROWS, ax=ax, name=name)
    StreamErrorDisplay.from_predictions(*ROWS, name=name, ax=ax.figure.add_subplot())
    ax.figure.draw_without_rendering()
    for text in (ax.legend().get_texts()[0], ax.figure.axes[1].title):
        shown, is_math = text._preprocess_math(text.get_text())
        assert (shown.lstrip("\u200b"), is_math) == (name, False)


def test_stream_lines_and_shading(ax):
    errors, score = [3, 4, 1, 7, 2], [-1, -1, 0, -2, 1]
    display = StreamErrorDisplay.from_predictions([0] * 5, errors, score, ax=ax, window=2)
    assert_allclose(display.line_.get_data(), [[0.5, 2.5, 4], [12.5**0.5, 5, 2]])
    assert_allclose(display.answered_line_.get_ydata(), [np.nan, 1, 2])
    spans = [path.get_extents().intervalx for path in display.shading_.get_paths()]
    assert_array_equal(spans, [[-0.5, 1.5], [2.5, 3.5]])
    with pytest.raises(ValueError, match="window must"):
        display.plot(ax, window=0)


@pytest.mark.parametrize(("score", "n_bands"), [(1, 0), (-1, 1)])
def test_a_stream_with_one_decision(ax, score, n_bands):
    display = StreamErrorDisplay.from_predictions([0] * 3, [1] * 3, [score] * 3, ax=ax)
    ax.figure.draw_without_rendering()
    assert len(display.shading_.get_paths()) == n_bands


def test_stream_from_estimator(ax):
    model = OnlineRejectingRegressor(rejector="baseline")
    display = StreamErrorDisplay.from_estimator(model, X, y, ax=ax)
    assert_array_equal(display.abstain, prequential(model, X, y).abstain)


def test_history():
    model = make_pipeline(AbstainingRegressor(max_epochs=4, random_state=0)).fit(X, y)
    display = HistoryDisplay.from_estimator(model)
    plt.close(display.figure_)
    assert display.lines_.keys() == model[-1].history_.keys()
    for key, values in model[-1].history_.items():
        assert_array_equal(display.lines_[key].get_data(), [np.arange(len(values)) + 1, values])
    with pytest.raises(ValueError, match="axes must"):
        display.plot(Figure().subplots(2))


def test_history_needs_a_fitted_network():
    with pytest.raises(NotFittedError):
        HistoryDisplay.from_estimator(AbstainingRegressor())
    with pytest.raises(ValueError, match="history_"):
        HistoryDisplay.from_estimator(Ridge().fit(X, y))


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"skreject\[plot\]"):
        RiskCoverageDisplay.from_predictions(*ROWS)


def test_explanation_bars_are_the_largest_mean_effects_under_literal_names(ax):
    effect = [[0.2, -3, 1, 0], [0, -1, 2, 0]]
    display = metrics.ExplanationDisplay(effect, ["a", r"$\bad$", 7, "b"]).plot(ax, max_columns=3)
    assert_allclose(display.bars_.datavalues, [1.5, 0.1, -2])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["7", "a", r"\$\bad\$"]
    display.figure_.draw_without_rendering()
    with pytest.raises(ValueError, match="columns must be 4 names"):
        metrics.ExplanationDisplay(effect, ["a"]).plot(ax)


def test_explanation_from_an_estimator_names_the_frames_columns(ax):
    frame = pd.DataFrame(X, columns=["width", "height"])
    model = KnownTruth().fit(frame, y)
    row = frame.nlargest(1, "width")
    display = metrics.ExplanationDisplay.from_estimator(model, row, ax=ax)
    assert ax.get_yticklabels()[0].get_text() == "width"
    assert_allclose(display.bars_.datavalues, [X[:, 0].max() - X[:, 0].mean(), 0])
