"""The one table convention: `X` becomes arrays here, and results become tables again.

Nothing else in the package looks at an index.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from skadprog._numerics.scales import varies
from skadprog._table.clock import MOST_TIMES, YEAR, as_clock, as_number, horizons, is_date, utc, years_later
from skadprog._table.names import names_people

KEYS = ("subject", "time")
FEW_ROWS = 100
Transformer = TypeVar("Transformer")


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
        return np.argsort(self.order) - (np.cumsum(self.counts) - self.counts)[self.subject]

    @property
    def index(self) -> pd.Index:
        return self.data.index if self.keys is None else self.keys

    @property
    def columns(self) -> list[Hashable]:
        return self.data.columns.tolist()

    @cached_property
    def _numbers(self) -> tuple[dict[Hashable, int], NDArray]:
        """The places and values of all numeric columns of a small table: pandas is slow to pick a few."""
        names = [name for name, dtype in self.data.dtypes.items() if dtype.kind in "biuf"]
        block = (
            self.data
            if len(names) == self.data.shape[1]
            else self.data.take(self.data.columns.get_indexer(names), axis=1)
        )
        return {name: k for k, name in enumerate(names)}, block.to_numpy(dtype=float, na_value=np.nan)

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
                    f"or choose from {self.columns[:20]}."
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

    def _picked(self, columns: Sequence[Hashable]) -> NDArray:
        block = self.data
        if list(columns) != self.columns:
            block = block.take(block.columns.get_indexer(columns), axis=1)
        if all(dtype.kind in "biuf" for dtype in set(block.dtypes)):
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
            row = int(
                np.argmax(pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna())
            )
            raise ValueError(
                f"Column {column.name!r} holds text ({column.iloc[row]!r} for {self.describe(row)}), but "
                "must be numeric. Convert it, make it an ordered categorical if it holds grades, drop it "
                "from X, or name it in `covariates` if it is a category (a stager takes those from its "
                "QuantileProgressionModel)."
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
        own = self.data.index
        if isinstance(index, pd.Index) and index.nlevels == own.nlevels == 1:
            if (
                not self.is_frame
                or len(index) != len(own)
                or index.equals(own)
                or not (own.is_unique and index.is_unique)
            ):
                return False
            return bool((own.get_indexer(index) >= 0).all())
        if (
            self.keys is None
            or not isinstance(index, pd.MultiIndex)
            or index.nlevels != 2
            or index is self.keys
        ):
            return False
        if len(index) != len(self) or index.equals(self.keys):
            return False
        rows = self.keys.get_indexer(index)
        # A permutation test may shuffle `y` within subjects, on purpose.
        return bool((rows >= 0).all() and (name != "y" or (self.subject[rows] != self.subject).any()))

    def floats_per_row(self, values: Any, name: str, remedy: str = "") -> NDArray:
        """Like `per_row`, for numbers with gaps. Durations become years. `remedy` is for text."""
        array = self.per_row(values, name)
        if array.dtype.kind == "m":
            return array / YEAR.to_timedelta64()
        try:
            array = np.where(
                pd.isna(array), np.nan, array.astype(object) if array.dtype.kind in "USM" else array
            )
            array = array.astype(float)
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
        subject, time = pd.factorize(self.subject[rows])[0], self.time[rows]
        keys = None if self.keys is None else self.keys[rows]
        return Visits(self.data.iloc[rows], subject, time, np.lexsort((time, subject)), keys, self.is_frame)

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

    def folds(self, n_folds: int, values: NDArray, strata: NDArray | None = None) -> NDArray:
        """A fold for each subject, for cross-fitting inside `fit`, balanced over per-subject `strata`.

        Subjects are dealt out by the ranks of their `values` (rows, columns), so that the folds do not
        depend on row order, subject names or units.
        """
        columns = values[self.order, :16]
        ranks = pd.DataFrame(columns).rank().fillna(0).to_numpy()
        signature = (ranks * np.sqrt(np.arange(ranks.shape[1]) + np.pi)).sum(axis=1)
        signature = np.bincount(self.subject[self.order], signature)
        dealt = np.lexsort((signature,) if strata is None else (signature, strata))
        return np.argsort(dealt) % n_folds

    def check_length(self) -> None:
        """Models walk through a subject's visits one by one."""
        if len(self) > MOST_TIMES and self.keys is not None:
            remedy = "Check the column of subjects, or average the visits by day or week."
            _limit(self.counts, self.keys.get_level_values(0)[self.last], "visits", remedy)

    def future(self, at: Any) -> tuple[NDArray, NDArray, pd.MultiIndex]:
        """Subject codes, times and index of the points in `at`.

        `at` is a (subject, time) index, a table that has one, or horizons after each subject's last visit.
        """
        if isinstance(at, pd.DataFrame):
            if not isinstance(at.index, pd.MultiIndex):
                raise ValueError("As a table, `at` must be indexed by (subject, time). Use `set_index`.")
            at = at.index
        keys = self.keys
        if keys is None:
            keys = pd.MultiIndex.from_arrays([np.arange(len(self)), self.time], names=KEYS)
        labels, clock = keys.get_level_values(0)[self.last], as_clock(keys.get_level_values(1))
        if isinstance(at, pd.MultiIndex):
            if at.nlevels != 2:
                raise ValueError(f"`at` has {at.nlevels} levels. It needs two: subject and time.")
            subject = labels.get_indexer(at.get_level_values(0))
            if (subject < 0).any():
                raise ValueError(f"`at` names subject {at[np.argmin(subject)][0]}, who has no visit in X.")
            _limit(np.bincount(subject), labels, "times in `at`", "Ask for fewer.")
            when = as_clock(at.get_level_values(1))
            if is_date(when) != is_date(clock):
                raise ValueError("The times in `at` and in X must both be dates, or both be numbers.")
            time = as_number(utc(when) - utc(clock)[self.first[subject]] if is_date(when) else when)
            if not np.isfinite(time).all():
                raise ValueError("`at` has a missing or infinite time. Drop that entry.")
            early = time < self.time[self.first[subject]]
            if early.any():
                raise ValueError(
                    "`at` asks for subject {} at {}, before their first visit in X.".format(
                        *at[np.argmax(early)]
                    )
                )
            return subject, time, at
        steps = self.spans(at, "at")
        subject, steps = np.repeat(np.arange(self.n_subjects), len(steps)), np.tile(steps, self.n_subjects)
        time = self.time[self.last[subject]] + steps
        when = time if clock.dtype.kind in "iuf" else years_later(clock[self.last[subject]], steps)
        return subject, time, pd.MultiIndex.from_arrays([labels[subject], when], names=keys.names)


def blend(values: NDArray) -> NDArray:
    """One number per row for `Visits.folds`, which depends on neither the order nor the units of columns."""
    table = pd.DataFrame(np.asfortranarray(values))
    ranks = table.loc[:, varies(table.min(), table.max())].rank().fillna(0).to_numpy()
    return np.rint(np.sqrt(ranks) * 2**20).sum(axis=1)  # sums of whole numbers are exact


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
    data, keys = _split_keys(frame)
    if keys is None:
        rows = np.arange(len(data))
        return Visits(data, rows, np.zeros(len(data)), rows, None, is_frame)
    for name, codes in zip(KEYS, keys.codes, strict=True):
        if (codes < 0).any():
            row = int(np.argmin(codes))
            raise ValueError(
                f"The {name} is missing in row {row} of X, {keys[row]}. Fill it in or drop the row."
            )
    subject = pd.factorize(keys.codes[0])[0]
    clock = as_clock(keys.levels[1])
    if is_date(clock):
        dates = utc(clock)[keys.codes[1]]
        start = np.full(subject.max() + 1, dates.max())
        np.minimum.at(start, subject, dates)
        time = as_number(dates - start[subject])
    else:
        time = as_number(clock)[keys.codes[1]]
    visits = Visits(data, subject, time, np.lexsort((time, subject)), keys, True)
    if np.isinf(time).any():
        raise ValueError(f"X has an infinite time: {visits.describe(int(np.argmax(np.isinf(time))))}.")
    repeated = (np.diff(subject[visits.order]) == 0) & (np.diff(time[visits.order]) == 0)
    if repeated.any():
        raise ValueError(
            f"X has a repeated (subject, time): {visits.describe(visits.order[np.argmax(repeated)])}. "
            "Merge the duplicate rows into one visit, or drop one of them."
        )
    return visits


def check_visits(estimator: Any, X: Any, *, reset: bool) -> Visits:
    """`as_visits` for an estimator: `fit` records the columns (`reset`), other methods compare with them."""
    if not reset:
        check_is_fitted(estimator)
    if isinstance(X, pd.Series):
        raise ValueError("X is a Series, but must be a table. Use X.to_frame() for a single marker.")
    visits = as_visits(X)
    if visits.data.shape[1] == 0:
        raise ValueError("X has no columns besides subject and time. Add at least one marker.")
    visits.check_length()
    named = visits.is_frame and hasattr(estimator, "feature_names_in_")
    if reset or not named or visits.columns != estimator._columns:
        _compare_columns(estimator, visits, reset)
    if reset:
        estimator._columns, estimator._keyed = visits.columns, visits.keys is not None
    if visits.keys is None:
        _refuse_half_keys(visits.index, estimator._keyed)
    if visits.columns != estimator._columns:  # names on one side only: go by position, as scikit-learn does
        visits = replace(visits, data=visits.data.set_axis(estimator._columns, axis=1))
    return visits


def _compare_columns(estimator: Any, visits: Visits, reset: bool) -> None:
    try:
        validate_data(estimator, visits.data, reset=reset, skip_check_array=True)
    except ValueError as error:
        if "feature names" not in str(error):
            raise
        remedy = "Give the columns of `feature_names_in_`, in that order; a marker may be all NaN."
        raise ValueError(f"{error}{remedy}") from None


def _refuse_half_keys(index: pd.Index, keyed: bool) -> None:
    """An index that holds one key without the other. `keyed` says that `fit` saw both."""
    if not names_people(index.name) and (index.name == "time" or (keyed and index.dtype.kind in "fmM")):
        raise ValueError(
            "X is indexed by time but has no subject, so its visits would pass as separate people. "
            "To select one subject, keep the level with a list: X.loc[[subject]]."
        )
    if not (keyed or names_people(index.name)) or not index.has_duplicates:
        return
    # Row numbers repeat too, in tables that were joined or resampled, but not in runs.
    runs = 1 + np.count_nonzero(np.diff(pd.factorize(index)[0]))
    if index.name is not None or index.dtype.kind not in "iu" or 1 < runs == index.nunique():
        raise ValueError(
            f"The index of X repeats {index[index.duplicated()].tolist()[0]!r}, but X has no time, so one "
            "subject's visits would pass as separate people. Index it by subject and time. If the rows are "
            "separate people, call X.reset_index(drop=True)."
        )


def feature_names(estimator: Any, columns: Sequence[Hashable], input_features: ArrayLike | None) -> NDArray:
    """For `get_feature_names_out`: the names of these columns of the `X` that was fitted."""
    known = getattr(estimator, "feature_names_in_", None)
    if input_features is None:
        names = [f"x{k}" for k in range(estimator.n_features_in_)] if known is None else list(known)
    else:
        names = [name for name in np.asarray(input_features, dtype=object) if str(name).lower() not in KEYS]
        if known is not None and names != list(known):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != estimator.n_features_in_:
            raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}")
    name_of = dict(zip(estimator._columns, names, strict=True))
    return np.array([name_of[column] for column in columns], dtype=object)


def subjects_of(X: Any) -> NDArray | None:
    """The subject of each row as it is named in `X`, or None where `X` has no keys."""
    frame = as_frame(X)
    keys = None if frame is None else _split_keys(frame)[1]
    return None if keys is None else keys.get_level_values(0).to_numpy()


def ordered_labels(values: Any) -> list | None:
    """The categories of pandas' ordered categorical, or of polars' Enum. None for anything else."""
    dtype: Any = getattr(values, "dtype", None)
    ordered = type(dtype).__name__ == "Enum" or (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered)
    return dtype.categories.to_list() if ordered else None


def keeps_keys(cls: type[Transformer]) -> type[Transformer]:
    """Let a transformer's polars output carry the keys to a next step of ours.

    Under ``set_output(transform="polars")`` scikit-learn drops the index. As columns, the keys would be
    features to a foreign step, so they go in an attribute of the frame.
    """

    def carrying(method: Callable) -> Callable:
        @wraps(method)
        def wrapped(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, X, *args, **kwargs)
            if _is_polars(result):
                result._visit_keys = as_visits(X).keys
            return result

        return wrapped

    for name in {"transform", "fit_transform"} & set(vars(cls)):
        setattr(cls, name, carrying(getattr(cls, name)))
    return cls


def _is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars") and hasattr(X, "get_columns")


def as_frame(X: Any) -> pd.DataFrame | None:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    if _is_polars(X):
        return from_polars(X, getattr(X, "_visit_keys", None))
    return None


def from_polars(table: Any, index: pd.Index | None = None) -> pd.DataFrame:
    """Column by column, because `to_pandas` needs pyarrow."""
    return pd.DataFrame({column.name: _polars_column(column) for column in table.get_columns()}, index)


def _polars_column(column: Any) -> Any:
    grades = ordered_labels(column)
    return pd.Categorical(column.to_list(), grades, ordered=True) if grades else column.to_numpy()


def _limit(counts: NDArray, subjects: pd.Index, what: str, remedy: str) -> None:
    if counts.max(initial=0) > MOST_TIMES:
        raise ValueError(
            f"Subject {subjects[counts.argmax()]} has {counts.max():,} {what}; the limit is {MOST_TIMES:,}. "
            f"{remedy}"
        )


def _split_keys(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.MultiIndex | None]:
    index = frame.index
    columns = {name.lower(): name for name in frame.columns.tolist() if isinstance(name, str)}
    columns = {key: columns[key] for key in KEYS if key in columns}
    levels = {str(name).lower(): level for level, name in enumerate(index.names)}
    data = frame.drop(columns=list(columns.values())) if columns else frame
    if index.nlevels == 2 and len(columns) < 2:
        for key, name in columns.items():
            if key not in levels or not np.array_equal(frame[name], index.get_level_values(levels[key])):
                raise ValueError(
                    f"X has a two-level index, and also a column {name!r}. If that is a key, put it in the "
                    "index; if it is a marker, rename it."
                )
        return data, index.swaplevel() if levels.get("subject") == 1 or levels.get("time") == 0 else index
    found = {key: index.get_level_values(levels[key]) for key in KEYS if key in levels}
    found |= {key: frame[name] for key, name in columns.items()}
    if len(found) == 2:
        if "subject" in columns and found["subject"].dtype.kind == "f":
            _refuse_rescaled(found["subject"].dropna())
        return data, pd.MultiIndex.from_arrays([found[key] for key in KEYS], names=KEYS)
    if columns or index.nlevels > 2 or ("subject" in found and index.has_duplicates):
        absent = " or ".join(repr(key) for key in KEYS if key not in found)
        raise ValueError(
            f"X has no {absent} key. Give it the two columns 'subject' and 'time', or a two-level index."
        )
    return frame, None


def _refuse_rescaled(subjects: pd.Series) -> None:
    fractions = subjects[subjects != subjects.round()]
    if len(fractions) and (subjects.min() < 0 or subjects.max() <= 1):  # centred, or scaled to 0 to 1
        raise ValueError(
            f"Column {subjects.name!r} holds fractions, such as {fractions.iloc[0]:g}, so an earlier step "
            'may have rescaled the keys. Put them out of its reach with X.set_index(["subject", "time"]).'
        )


def repeats_subjects(index: Any) -> bool:
    return (
        isinstance(index, pd.MultiIndex) and index.nlevels == 2 and index.get_level_values(0).has_duplicates
    )
