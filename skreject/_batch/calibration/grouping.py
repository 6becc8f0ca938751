"""The common values of each column, within which `per_group` makes the targets hold."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from skreject._batch.columns.encoding import Encoder
from skreject._batch.tools.arrays import Indices
from skreject._data import Floats
from skreject._storage import stage

# A value that fewer calibration rows hold is pooled with the other rare ones. With this many, a
# share of 30% has a standard error of 7 points.
SMALLEST_GROUP = 40


@stage("batch.groups")
class Groups:
    """The groups of one column: first all rare values together, then each common one."""

    column: int
    values: Annotated[Floats, "_"]  # sorted; numbers, or the codes of categories

    def __len__(self) -> int:
        return len(self.values) + 1

    def of(self, values: Floats) -> Indices:
        """The group of each value."""
        return np.where(np.isin(values, self.values), np.searchsorted(self.values, values) + 1, 0)


@stage("batch.column_values")
class ColumnValues:
    """The calibration rows' groups by each column, so that `per_group` can change later."""

    groups: dict[int, Groups]
    # Only for the columns that have a common value.
    members: dict[int, Annotated[NDArray[np.uint16], "rows"]]

    @classmethod
    def of(cls, encoder: Encoder, features: Floats) -> Self:
        """From the rows' features."""
        groups, members = {}, {}
        for column, j in enumerate(encoder.first.tolist()):
            values, counts = np.unique(features[:, j], return_counts=True)
            common = values[(counts >= SMALLEST_GROUP) & ~np.isnan(values)]
            groups[column] = Groups(column, common[: np.iinfo(np.uint16).max])
            if common.size:
                members[column] = groups[column].of(features[:, j]).astype(np.uint16)
        return cls(groups, members)

    def only(self, column: int | None) -> "ColumnValues":
        """Forget every other column."""
        return ColumnValues(
            {j: groups for j, groups in self.groups.items() if j == column},
            {j: members for j, members in self.members.items() if j == column},
        )

    def select(self, column: int | None, n_rows: int) -> tuple[Groups | None, Indices]:
        """The groups by this column, if one is given, and each row's group."""
        if column is not None and column not in self.groups:
            raise ValueError(
                "per_group names a column of which this model has kept no values. Give calibrate "
                "fresh rows, or fit again."
            )
        if column is None or column not in self.members:
            return None, np.zeros(n_rows, np.intp)
        return self.groups[column], self.members[column].astype(np.intp)
