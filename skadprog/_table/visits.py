"""The one table convention: `X` becomes arrays here, and results become tables again.

Nothing outside this package looks at an index.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d

from skadprog._arguments import MOST_SHOWN
from skadprog._table.clock import MOST_TIMES, YEAR, as_clock, check_count_of_times, horizons
from skadprog._table.frames import as_frame
from skadprog._table.keys import has_two_levels, keys_as_numbers, repeats_subjects, split_keys

FEW_ROWS = 100  # up to here, it is quicker to convert all numeric columns once than to pick some
NUMERIC_KINDS = "biuf"  # of numpy's dtypes


@dataclass(frozen=True)
class Visits:
    """A table of visits, in the order in which its rows came."""

    data: pd.DataFrame  # markers and covariates, without the keys
    subject: NDArray  # per row, a code from 0 to n_subjects - 1
    time: NDArray  # per row; dates are years from the subject's first visit
    order: NDArray  # the rows sorted by subject, then time
    keys: pd.MultiIndex | None  # None where every row is a different subject
    is_frame: bool

    def __len__(self) -> int:
        return len(self.subject)

    @cached_property
    def counts(self) -> NDArray:
        """Visits per subject."""
        return np.bincount(self.subject)

    @property
    def n_subjects(self) -> int:
        return len(self.counts)

    @cached_property
    def first(self) -> NDArray:
        """The row of each subject's first visit."""
        return self.order[np.cumsum(self.counts) - self.counts]

    @cached_property
    def last(self) -> NDArray:
        """The row of each subject's last visit."""
        return self.order[np.cumsum(self.counts) - 1]

    @cached_property
    def elapsed(self) -> NDArray:
        """Per row, the time since the subject's first visit."""
        return self.time - self.time[self.first][self.subject]

    @cached_property
    def number(self) -> NDArray:
        """Per row, how many visits of the subject came before it."""
        place_in_order = np.argsort(self.order)
        place_of_first = np.cumsum(self.counts) - self.counts
        return place_in_order - place_of_first[self.subject]

    @property
    def index(self) -> pd.Index:
        return self.data.index if self.keys is None else self.keys

    @cached_property
    def columns(self) -> list[Hashable]:
        return self.data.columns.tolist()

    @cached_property
    def _numbers(self) -> tuple[dict[Hashable, int], NDArray]:
        """The places and values of all numeric columns of a small table: pandas is slow to pick a few."""
        dtypes = zip(self.columns, self.data.dtypes.tolist(), strict=True)
        names = [name for name, dtype in dtypes if dtype.kind in NUMERIC_KINDS]
        places = {name: k for k, name in enumerate(names)}
        return places, self._only(names).to_numpy(dtype=float, na_value=np.nan)

    def describe(self, row: int) -> str:
        """Name a row for an error message."""
        return f"row {row}" if self.keys is None else "subject {} at time {}".format(*self.keys[row])

    def find(self, columns: Any, argument: str) -> list[Hashable]:
        """The names of the columns that `argument` gives: none, one or several, by name or position."""
        if columns is None:
            return []
        names = []
        for column in columns if pd.api.types.is_list_like(columns) else [columns]:
            if column in self.data.columns:
                names.append(column)
            elif isinstance(column, int | np.integer) and 0 <= column < self.data.shape[1]:
                names.append(self.data.columns[column])
            else:
                raise ValueError(
                    f"`{argument}` names the column {column!r}, which X does not have. Add it to X, "
                    f"or choose from {self.columns[:MOST_SHOWN]}."
                )
        return list(dict.fromkeys(names))

    def numeric(self, columns: Sequence[Hashable]) -> NDArray:
        """These columns as floats of shape (rows, columns), with NaN for gaps. Never write to it."""
        if len(self) <= FEW_ROWS and all(name in self._numbers[0] for name in columns):
            place, numbers = self._numbers
            values = numbers[:, [place[name] for name in columns]]
        else:
            values = self._picked(columns)
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise ValueError(
                f"Column {columns[column]!r} is infinite for {self.describe(row)}. "
                "Use NaN for a value that was not measured."
            )
        return values

    def _only(self, columns: Sequence[Hashable]) -> pd.DataFrame:
        if list(columns) == self.columns:
            return self.data
        return self.data.take(self.data.columns.get_indexer(columns), axis=1)

    def _picked(self, columns: Sequence[Hashable]) -> NDArray:
        block = self._only(columns)
        if all(dtype.kind in NUMERIC_KINDS for dtype in set(block.dtypes)):
            return block.to_numpy(dtype=float, na_value=np.nan)
        return np.column_stack([self._floats(column) for _, column in block.items()])

    def _floats(self, column: pd.Series) -> NDArray:
        if column.dtype.kind in "Mmc":
            raise ValueError(
                f"Column {column.name!r} holds {column.dtype}, not real numbers. Drop it from X."
            )
        try:
            return np.where(column.isna(), np.nan, column.to_numpy(dtype=object)).astype(float)
        except ValueError:
            numbers = pd.to_numeric(column.astype(object), errors="coerce")
            row = int(np.argmax(numbers.isna() & column.notna()))
            raise ValueError(
                f"Column {column.name!r} holds text ({column.iloc[row]!r} for {self.describe(row)}), but "
                "must be numeric. Convert it, make it an ordered categorical if it holds grades, drop it "
                "from X, or name it in `covariates` if it is a category."
            ) from None

    def per_row(self, values: Any, name: str) -> NDArray:
        """An argument with one value per row, such as `y`, as an array. Rows are matched by position."""
        index = getattr(values, "index", None)
        if self.keys is None and repeats_subjects(index):
            raise ValueError(
                f"`{name}` is indexed by subject and time but X is not, so repeated visits would pass as "
                "separate people. An earlier step probably dropped the index: call "
                'set_output(transform="pandas") on that step or on the pipeline.'
            )
        if self._reorders(index, name):
            raise ValueError(
                f"`{name}` has the visits of X in another order, but rows are matched by position. "
                f"Put it in the order of X, with {name}.loc[X.index]. If it is in that order already, "
                f"pass {name}.to_numpy()."
            )
        array = np.asarray(values)
        if array.ndim != 1:
            array = column_or_1d(array, warn=True)
        if len(array) != len(self):
            raise ValueError(
                f"`{name}` has {len(array)} values but X has {len(self)} rows. Give one per row."
            )
        return array

    def _reorders(self, index: Any, name: str) -> bool:
        """Whether the index of the argument `name` has these rows in another order."""
        if isinstance(index, pd.Index) and index.nlevels == self.data.index.nlevels == 1:
            return self.is_frame and _is_reordering(index, self.data.index)
        if self.keys is None or not has_two_levels(index):
            return False
        if index is self.keys or len(index) != len(self) or index.equals(self.keys):
            return False
        rows = self.keys.get_indexer(index)
        if (rows < 0).any():
            return False
        # A permutation test may shuffle `y` within subjects, on purpose.
        return name != "y" or bool((self.subject[rows] != self.subject).any())

    def floats_per_row(self, values: Any, name: str, remedy: str = "") -> NDArray:
        """Like `per_row`, for numbers with gaps. Durations become years. `remedy` is for text."""
        array = self.per_row(values, name)
        if array.dtype.kind == "m":
            return array / YEAR.to_timedelta64()
        if array.dtype.kind in "USM":  # arrays of text or dates cannot hold NaN
            array = array.astype(object)
        try:
            array = np.where(pd.isna(array), np.nan, array).astype(float)
        except (TypeError, ValueError):
            raise ValueError(
                f"`{name}` must hold numbers, with NaN where unknown; it holds text.{remedy}"
            ) from None
        if np.isinf(array).any():
            row = int(np.argmax(np.isinf(array)))
            raise ValueError(f"`{name}` is infinite for {self.describe(row)}. Use NaN where it is unknown.")
        return array

    def look_up(self, values: Any, name: str) -> Any:
        """These rows' entries in a Series indexed by (subject, time). Anything else is returned as it is."""
        if self.keys is None or not (isinstance(values, pd.Series) and values.index.nlevels == 2):
            return values
        rows = values.index.get_indexer(self.keys)
        if (rows < 0).any():
            raise ValueError(f"`{name}` has no entry for {self.describe(int(np.argmin(rows)))}.")
        return values.iloc[rows]

    def take(self, rows: NDArray) -> "Visits":
        """The visits that a mask or a list of distinct rows selects."""
        subject, _ = pd.factorize(self.subject[rows])
        time = self.time[rows]
        keys = None if self.keys is None else self.keys[rows]
        return Visits(self.data.iloc[rows], subject, time, _sorted_rows(subject, time), keys, self.is_frame)

    def table(self, values: Any, columns: Any) -> pd.DataFrame:
        """One result per row, with the index of `X`, so that it can be set beside `X`."""
        return pd.DataFrame(values, index=self.data.index, columns=columns, copy=False)

    def keyed(self, values: Any, columns: Any) -> pd.DataFrame:
        """A visit table for a later step. The keys are in its index, where they cannot pass for features."""
        return pd.DataFrame(values, index=self.index, columns=columns, copy=False)

    def like_input(self, values: NDArray, columns: Any) -> pd.DataFrame | NDArray:
        """What `transform` returns: a visit table for a table, an array for an array."""
        return self.keyed(values, columns) if self.is_frame else values

    def spans(self, values: Any, name: str) -> NDArray:
        """Horizons in the unit of these visits' times."""
        durations = pd.Index(values if pd.api.types.is_list_like(values) else [values]).dtype.kind == "m"
        if durations and self.keys is not None and as_clock(self.keys.levels[1]).dtype.kind in "iuf":
            raise ValueError(
                f"`{name}` is a duration, but the times of X are plain numbers. Give it in their unit."
            )
        return horizons(values, name)

    def check_length(self) -> None:
        """Models walk through a subject's visits one by one."""
        if len(self) > MOST_TIMES and self.keys is not None:
            remedy = "Check the column of subjects, or average the visits by day or week."
            subjects = self.keys.get_level_values(0)[self.last]
            check_count_of_times(self.counts, subjects, "visits", remedy)


def as_visits(X: Any) -> Visits:
    """Find the keys of `X`, a frame, series or array, and check them."""
    if isinstance(X, Visits):
        return X
    frame = as_frame(X)
    is_frame = frame is not None
    if frame is None:
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        frame = pd.DataFrame(array, copy=False)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"X has several columns named {name!r}. Rename or drop one.")
    if len(frame) == 0:
        raise ValueError("X has no rows.")

    data, keys = split_keys(frame)
    if keys is None:
        rows = np.arange(len(data))
        return Visits(data, rows, np.zeros(len(data)), rows, None, is_frame)
    subject, time = keys_as_numbers(keys)
    visits = Visits(data, subject, time, _sorted_rows(subject, time), keys, True)
    _check_times(visits)
    return visits


def _sorted_rows(subject: NDArray, time: NDArray) -> NDArray:
    """By subject, then time. Most tables come that way, which is far quicker to check than to sort."""
    subject_step = np.diff(subject)
    in_order = (subject_step > 0) | ((subject_step == 0) & (time[1:] >= time[:-1]))
    return np.arange(len(time)) if in_order.all() else np.lexsort((time, subject))


def _is_reordering(index: pd.Index, other: pd.Index) -> bool:
    if len(index) != len(other) or index.equals(other):
        return False
    return index.is_unique and other.is_unique and bool((other.get_indexer(index) >= 0).all())


def _check_times(visits: Visits) -> None:
    infinite = np.isinf(visits.time)
    if infinite.any():
        raise ValueError(f"X has an infinite time: {visits.describe(int(infinite.argmax()))}.")
    same_subject = np.diff(visits.subject[visits.order]) == 0
    same_time = np.diff(visits.time[visits.order]) == 0
    repeated = same_subject & same_time
    if repeated.any():
        raise ValueError(
            f"X has a repeated (subject, time): {visits.describe(visits.order[repeated.argmax()])}. "
            "Merge the duplicate rows into one visit, or drop one of them."
        )
