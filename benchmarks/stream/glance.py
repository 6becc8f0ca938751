"""One gait recording through all five rejectors, beside river's exact kNN with Page-Hinkley."""

from benchmarks.common import print_table, timed
from benchmarks.stream.data import REJECTORS, load_stream, summary
from benchmarks.stream.peers import as_dicts, page_hinkley_loop, river_knn
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor, prequential


def run(folder):
    """Print the table. river's kNN has one output, so all predict the first channel."""
    X, y = load_stream(folder, "gait_1")
    y = y[:, 0].copy()
    said, peer = timed(page_hinkley_loop, river_knn(), as_dicts(X), y.tolist())
    rows = [["river's kNN", "Page-Hinkley", *summary(y, *said), peer, 1.0]]
    knn = WindowedKNeighborsRegressor()
    for name, estimator, rejector in [
        *(("kNN", knn, r) for r in REJECTORS),
        ("default", None, "risk"),
    ]:
        model = OnlineRejectingRegressor(estimator, rejector, max_abstention=0.3)
        # The first call of a process loads the kernels, and the first ever compiles them.
        prequential(model, X[:50], y[:50])
        said, took = timed(prequential, model, X, y)
        rows.append([name, rejector, *summary(y, said.prediction, said.abstain), took, peer / took])
    header = ["model", "rejector", "RMSE", "answered RMSE", "refused", "seconds", "times river"]
    print_table("gait_1, first channel, max_abstention=0.3", header, rows)
