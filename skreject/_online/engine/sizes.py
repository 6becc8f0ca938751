"""The sizes of a new stream's arrays.

A stream is stored with its own sizes, and kernels read them from the arrays. So these may change
between releases, as may every rate and gain, and a stored stream goes on at the sizes that it had.
"""

from collections.abc import Mapping

from skreject._storage import raise_damaged

Sizes = Mapping[str, int]

SIZES: Sizes = {
    # The latest labelled rows, from which a part of the stream can learn again.
    "history": 2000,
    # A column's first values, which give it its range.
    "first_values": 10,
    # The categories that a column remembers.
    "categories": 512,
    # The default regressor takes its neighbours from a window of the latest labelled rows.
    "window": 1000,
    "neighbors": 16,
    # Its network's hidden units, and the rows that it replays for a stream and for one series.
    "hidden": 48,
    "memory": 8000,
    "series_memory": 2000,
    # A day of minutes, and four weeks of quarters of an hour with room to spare.
    "longest_cycle": 1500,
    "seasonal_labels": 4096,
    # The linear model's time grows with the square of its inputs, so more outputs get no seasons.
    "most_seasonal_outputs": 8,
    # The combiner has weights for ages of the latest label up to 2, 4, 8 and so on.
    "age_groups": 16,
    # More outputs share one model of their error.
    "most_separate_outputs": 8,
    # The pieces of each feature's curve in that model.
    "curve_pieces": 12,
    # The columns that may tell series apart, and the series. The second is a hash table's size.
    "series_columns": 16,
    "series": 509,
    # The controller ranks this many of the latest risks, and as many of the latest losses.
    "ranked": 2000,
    # It ranks the very latest risks apart.
    "latest_ranked": 200,
    # The points at which the errors' distribution is held.
    "grid": 128,
    # The decisions that `targets_met_` looks back on.
    "outcomes": 2000,
}


def checked_sizes(sizes: Sizes) -> Sizes:
    """Stored sizes, with today's for any that they lack."""
    for name, size in sizes.items():
        if type(size) is not int or size < 1:
            raise_damaged(f"the size {name!r}", f"must be a positive integer; got {size!r}")
    return {**SIZES, **sizes}
