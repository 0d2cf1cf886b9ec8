"""The keys of a visit, subject and time: where a table has them, and what can be wrong with them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.clock import as_clock, as_number, is_date, utc
from skadprog._table.frames import as_frame
from skadprog._table.names import names_people

KEYS = ("subject", "time")


def split_keys(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.MultiIndex | None]:
    """The table without its keys, and the keys. They are None where every row is a different subject."""
    index = frame.index
    by_lower_name = {name.lower(): name for name in frame.columns.tolist() if isinstance(name, str)}
    key_columns = {key: by_lower_name[key] for key in KEYS if key in by_lower_name}
    levels = {str(name).lower(): level for level, name in enumerate(index.names)}
    data = frame.drop(columns=list(key_columns.values())) if key_columns else frame

    if index.nlevels == 2 and len(key_columns) < 2:
        _refuse_rival_columns(frame, key_columns, levels)
        time_comes_first = levels.get("subject") == 1 or levels.get("time") == 0
        return data, index.swaplevel() if time_comes_first else index

    found = {key: index.get_level_values(levels[key]) for key in KEYS if key in levels}
    found |= {key: frame[name] for key, name in key_columns.items()}
    if len(found) == 2:
        if "subject" in key_columns and found["subject"].dtype.kind == "f":
            _refuse_rescaled(found["subject"].dropna())
        return data, pd.MultiIndex.from_arrays([found[key] for key in KEYS], names=KEYS)

    if key_columns or index.nlevels > 2 or ("subject" in found and index.has_duplicates):
        absent = " or ".join(repr(key) for key in KEYS if key not in found)
        raise ValueError(
            f"X has no {absent} key. Give it the two columns 'subject' and 'time', or a two-level index."
        )
    return frame, None


def keys_as_numbers(keys: pd.MultiIndex) -> tuple[NDArray, NDArray]:
    """Each row's subject as a code, and its time. Dates become years from the subject's first visit."""
    for name, codes in zip(KEYS, keys.codes, strict=True):
        if (codes < 0).any():
            row = int(np.argmin(codes))
            raise ValueError(
                f"The {name} is missing in row {row} of X, {keys[row]}. Fill it in or drop the row."
            )
    subject_codes, time_codes = keys.codes
    subject, _ = pd.factorize(subject_codes)
    clock = as_clock(keys.levels[1])
    if not is_date(clock):
        return subject, as_number(clock)[time_codes]
    dates = utc(clock)[time_codes]
    first_date = np.full(subject.max() + 1, dates.max())
    np.minimum.at(first_date, subject, dates)
    return subject, as_number(dates - first_date[subject])


def subjects_of(X: Any) -> NDArray | None:
    """The subject of each row as it is named in `X`, or None where `X` has no keys."""
    frame = as_frame(X)
    if frame is None:
        return None
    _, keys = split_keys(frame)
    return None if keys is None else keys.get_level_values(0).to_numpy()


def subject_hint(subject: Any, known: pd.Index) -> str:
    """For an error about a subject who is not among the `known`."""
    alike = [each for each in known.unique().tolist() if str(each) == str(subject)]
    return f"Did you mean {alike[0]!r}?" if alike else "Ids go by type too: 7 is not '007'."


def has_two_levels(index: Any) -> bool:
    return isinstance(index, pd.MultiIndex) and index.nlevels == 2


def repeats_subjects(index: Any) -> bool:
    return has_two_levels(index) and index.get_level_values(0).has_duplicates


def refuse_half_keys(index: pd.Index, keyed: bool) -> None:
    """An index that holds one key without the other. `keyed` says that `fit` saw both."""
    holds_people = names_people(index.name)
    holds_times = index.name == "time" or (keyed and index.dtype.kind in "fmM")
    if holds_times and not holds_people:
        raise ValueError(
            "X is indexed by time but has no subject, so its visits would pass as separate people. "
            "To select one subject, keep the level with a list: X.loc[[subject]]."
        )
    if (keyed or holds_people) and index.has_duplicates and not _holds_row_numbers(index):
        repeated = index[index.duplicated()].tolist()[0]
        raise ValueError(
            f"The index of X repeats {repeated!r}, but X has no time, so one "
            "subject's visits would pass as separate people. Index it by subject and time. If the rows are "
            "separate people, call X.reset_index(drop=True)."
        )


def _holds_row_numbers(index: pd.Index) -> bool:
    """Row numbers repeat too, in tables that were joined or resampled, but not in one run for each."""
    if index.name is not None or index.dtype.kind not in "iu":
        return False
    codes, distinct = pd.factorize(index)
    n_runs = 1 + np.count_nonzero(np.diff(codes))
    return n_runs == 1 or n_runs != len(distinct)


def _refuse_rival_columns(frame: pd.DataFrame, key_columns: dict[str, str], levels: dict[str, int]) -> None:
    """Beside a two-level index, a column with a key's name must be a copy of that level."""
    for key, name in key_columns.items():
        is_copy = key in levels and np.array_equal(frame[name], frame.index.get_level_values(levels[key]))
        if not is_copy:
            raise ValueError(
                f"X has a two-level index, and also a column {name!r}. If that is a key, put it in the "
                "index; if it is a marker, rename it."
            )


def _refuse_rescaled(subjects: pd.Series) -> None:
    fractions = subjects[subjects != subjects.round()]
    if len(fractions) and (subjects.min() < 0 or subjects.max() <= 1):  # centred, or scaled to 0 to 1
        raise ValueError(
            f"Column {subjects.name!r} holds fractions, such as {fractions.iloc[0]:g}, so an earlier step "
            'may have rescaled the keys. Put them out of its reach with X.set_index(["subject", "time"]).'
        )
