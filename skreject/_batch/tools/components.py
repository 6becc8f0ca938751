"""Many outputs as a few principal components, for stages whose cost is per output."""

import numpy as np

from skreject._batch.tools.arrays import snap
from skreject._data import Floats

MAX_COMPONENTS = 4


def principal_axes(values: Floats, count: int) -> Floats:
    """The `count` directions of most variance, as (columns, count), each with a fixed sign."""
    values = values - values.mean(axis=0)
    if values.shape[1] > len(values):
        axes = np.linalg.svd(values, full_matrices=False)[2].T[:, :count]
    else:
        axes = np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :count]
    return snap(axes * np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1), 16)


def output_axes(y: Floats) -> Floats:
    """(outputs, components): the outputs themselves if they are few."""
    return np.eye(y.shape[1]) if y.shape[1] <= MAX_COMPONENTS else principal_axes(y, MAX_COMPONENTS)
