"""The stages that learn from held-out rows, and those rows as the threshold needs them.

Each row is seen in two ways. `alone` is the view of the members that held it out: it has honest
errors. `together` imitates the view of all members, which is what a new row gets: it has the right
distribution of risks.
"""

from typing import NamedTuple

import numpy as np

from skreject._batch.base import HeldOut, to_risk
from skreject._batch.network import engine
from skreject._batch.network.ensemble import Opinions
from skreject._batch.network.neighbors import NeighborStage, make_space, try_neighbors
from skreject._batch.network.predictor import CHUNK_ROWS, Predictor, View
from skreject._batch.network.risk import fit_variance, gather_signals
from skreject._batch.rows import Indices, chunks
from skreject._curve import row_loss
from skreject._data import Floats


class Kept(NamedTuple):
    """The training rows, or a sample of them."""

    x: Floats
    y: Floats  # in the network's units, wild ones pulled in
    labels: Floats  # as given
    weight: Floats
    fold: Indices
    part: Indices | None  # with groups: rows of one part are not each other's neighbours
    unseen: np.ndarray  # (members, rows): whether the member held the row out
    repeated: np.ndarray  # whether the row had a copy
    strangeness: Floats


def learn_from_held_out(
    predictor: Predictor, kept: Kept, n_neighbors: int, rng: np.random.Generator, *, gate: bool
) -> tuple[Predictor, HeldOut]:
    """Add the neighbour stage, the variance model and the mean loss to `predictor`."""
    pieces = [predictor.ensemble.opinions(kept.x[rows]) for rows in chunks(len(kept.x), CHUNK_ROWS)]
    each = Opinions(*(np.concatenate(field, axis=1) for field in zip(*pieces, strict=True)))
    held = np.flatnonzero(kept.unseen.any(axis=0))
    # A row that no member held out is judged by all; it only ever serves as a neighbour.
    share = np.where(kept.unseen.any(axis=0), kept.unseen, True)
    alone = View.of(
        Opinions(*(np.einsum("mr,mr...->r...", share / share.sum(axis=0), f) for f in each))
    )
    together = View.of(
        Opinions(each.prediction.mean(axis=0), *(_as_if_unseen(f, kept.unseen) for f in each[1:]))
    )
    largest_fold = np.bincount(kept.fold).max()
    largest_part = 1 if kept.part is None else np.bincount(kept.part).max()
    if 0 < 4 * n_neighbors <= len(kept.x) - max(largest_fold, largest_part):
        predictor, alone, together = _add_neighbors(
            predictor, kept, alone, together, n_neighbors, rng
        )
    alone, together = alone.take(held), together.take(held)

    labels, weight = predictor.labels, kept.weight[held]
    errors = (kept.y[held] - alone.prediction) ** 2
    shrink, unbiased = np.ones(errors.shape[1]), alone.mean.log_variance
    if not gate:
        part = held if kept.part is None else np.unique(kept.part[held], return_inverse=True)[1]
        variance, unbiased = fit_variance(gather_signals(*alone), errors, weight, part, rng)
        # Where the neighbours have most of the say, little of the members' noise is left.
        say = 1 - predictor.neighbors.blend if predictor.neighbors else 1.0
        noise = say**2 * _averaged_away(each.prediction[:, held], kept.unseen[:, held])
        shrink = np.maximum(1 - np.average(noise * np.exp(-unbiased), 0, weight), 0.25)
        predictor = predictor._replace(variance=variance.times(shrink))
    errors *= shrink
    unit = np.sqrt(shrink)
    loss = row_loss(
        unit * kept.labels[held], unit * (alone.prediction * labels.spread + labels.centre)
    )
    # Left out, a row that has a copy would have been answered from that copy.
    discount = np.where(
        kept.repeated[held], predictor.copies.discount if predictor.copies else 1, 1
    )
    mean_errors = (weight * discount) @ errors / weight.sum() + 1e-14
    predictor = predictor._replace(mean_loss=float(np.mean(mean_errors * labels.spread**2)))

    honest, usual = (
        to_risk(predictor.log_loss(view, logs + np.log(discount)[:, None]), kept.strangeness[held])
        for view, logs in [(alone, unbiased), (together, predictor.log_variance(together))]
    )
    risk = _match(honest, usual, weight)
    return predictor, HeldOut(risk, loss * discount, weight, kept.labels[held].max(axis=1))


def _add_neighbors(
    predictor: Predictor,
    kept: Kept,
    alone: View,
    together: View,
    n_neighbors: int,
    rng: np.random.Generator,
) -> tuple[Predictor, View, View]:
    """Add the neighbour stage and its signals to both views, if it helps."""
    ensemble, x = predictor.ensemble, kept.x
    slopes = engine.input_slopes(ensemble.shape, ensemble.network, x[:: 1 + len(x) // 1000])
    # Directions learned from a row's own label would draw like labels toward it.
    spaces = {}
    for k in np.unique(kept.fold[kept.unseen.any(axis=0)]):
        members = kept.unseen[:, np.argmax(kept.fold == k)]
        spaces[k] = make_space(slopes[members].mean(axis=0), x, n_neighbors)[1]
    answered = kept.weight / (1 + np.exp(np.minimum(alone.mean.logit, 30)))
    found = try_neighbors(spaces, kept.y, alone.prediction, answered, kept.fold, rng)
    if found is None:
        return predictor, alone, together

    floor = 1e-3 * np.median((kept.y - alone.prediction) ** 2, axis=0) + 1e-15
    stage = NeighborStage(*make_space(slopes.mean(axis=0), x, n_neighbors), kept.y, floor, *found)
    prediction, usual = stage.view_stored(np.arange(len(x)), alone.prediction, kept.part)
    local = usual.copy()
    for k, memory in spaces.items():
        rows = np.flatnonzero(kept.fold == k)
        prediction[rows], local[rows] = stage._replace(memory=memory).view_stored(
            rows, alone.prediction[rows], kept.part
        )
    return (
        predictor._replace(neighbors=stage),
        View(alone.mean, prediction, local),
        View(together.mean, prediction, usual),
    )


def _averaged_away(predictions: Floats, unseen: np.ndarray) -> Floats:
    """How much of a held-out squared error goes when all members are averaged.

    Members disagree less on their training rows than on new ones, so this errs on the safe side.
    """
    seen = ~unseen[..., None]
    n_seen = seen.sum(axis=0)
    mean = (seen * predictions).sum(axis=0) / np.maximum(n_seen, 1)
    spread = (seen * (predictions - mean) ** 2).sum(axis=0) / np.maximum(n_seen - 1, 1)
    return spread * (1 / (len(unseen) - n_seen) - 1 / len(unseen))


def _as_if_unseen(values: Floats, unseen: np.ndarray) -> Floats:
    """The members' mean of a signal, as it would be had none of them trained on the rows.

    One member's signal is noisier than the mean that a new row gets, and its signal for its own
    training rows is biased, so neither gives the right quantile. Here each member's values on its
    training rows are moved, rank by rank, to those on its validation rows.
    """
    columns = values.reshape(*unseen.shape, -1).transpose(0, 2, 1).copy()
    for member, held in zip(columns, unseen, strict=True):
        seen = np.flatnonzero(~held)
        for column in member:
            # Equal values share a rank, so that ties stay ties.
            _, rank, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
            levels = (np.cumsum(counts) - counts / 2) / max(len(seen), 1)
            reference = np.sort(column[held])
            steps = (np.arange(len(reference)) + 0.5) / len(reference)
            column[seen] = np.interp(levels, steps, reference)[rank]
    return columns.mean(axis=0).T.reshape(values.shape[1:])


def _match(ranking: Floats, values: Floats, weight: Floats) -> Floats:
    """`values` in the order of `ranking`, such that each weighted quantile is kept."""
    by_rank, by_value = np.argsort(ranking), np.argsort(values)
    middles = np.cumsum(weight[by_rank]) - weight[by_rank] / 2
    matched = np.empty(len(values))
    matched[by_rank] = values[by_value][np.searchsorted(np.cumsum(weight[by_value])[:-1], middles)]
    return matched
