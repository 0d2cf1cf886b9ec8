"""The participants, sessions, scans and phenotype tables of a BIDS data set.

Names and codes are those of the BIDS specification, under "Data summary files".
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.ages import capped
from skadprog.datasets._readers.bids_files import IDS, WHEN, WHO, read_scans, read_tables
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.labels import SHARED
from skadprog.datasets._readers.layout import FilePath, Options
from skadprog.datasets._readers.table import spread_from_entry, visit_table, with_columns
from skadprog.datasets._readers.times import elapsed, labelled_years, set_by

SCANNED = "first scan"
DATES = ["acq_time", "date", SCANNED]


def read_bids(root: FilePath, **options: Any) -> pd.DataFrame:
    """Read the tables of a BIDS data set.

    Sessions come from the sessions files, the dates in the scans files, and the tables in ``phenotype/``.
    Each participant's times come from the first of these that most of their sessions have: ``acq_time``, a
    label such as ``ses-M12``, or an ``age`` below the cap of 89.

    Parameters
    ----------
    root : str or path
        The data set's folder.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    visits : DataFrame
        Indexed by ``participant_id`` and years. An age from ``participants.tsv`` is advanced from the first
        session, and ``89+`` is 89. A diagnosis from there belongs to no one session, and is ``subject_dx``;
        so is ``subject_MMSE`` from a phenotype table with no sessions. Ages such as ``60-65`` are text, in
        ``age_range``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_bids
    >>> root = Path(mkdtemp())
    >>> _ = (root / "participants.tsv").write_text("participant_id\\tsex\\nsub-01\\tfemale\\n")
    >>> _ = (root / "sessions.tsv").write_text("participant_id\\tsession_id\\tFAQ\\nsub-01\\tses-M06\\t3\\n")
    >>> read_bids(root).reset_index()
      subject  time sex session_id  FAQ
    0  sub-01   0.5   F    ses-M06  3.0
    """
    settings = Options(**options)
    root = Path(root).expanduser()
    if root.is_file():
        root = root.parent
    root.stat()  # a folder that is not there keeps its usual error
    of_people, of_sessions = _tables(root, settings)
    sessions = _merged(of_sessions, IDS)
    scans = _scan_dates(root, settings)
    if sessions is not None:  # a measurement with no session must not pass for that of every visit
        of_people |= {
            name: _as_the_subjects(table) for name, table in of_people.items() if name != "participants"
        }
    people = _merged(of_people, [WHO])
    if sessions is not None:
        if scans is not None:
            sessions = sessions.merge(scans.dropna(), "outer", IDS)
    elif scans is not None:  # only scans tell of sessions, so whoever has none was seen once
        sessions = scans if people is None else people[[WHO]].merge(scans, "outer", WHO)
    elif people is not None:
        return visit_table(people.drop(columns=WHO), people[WHO], pd.Series(0.0, people.index), settings)
    else:
        raise ValueError(f"{root} has no participants, sessions or phenotype table, and no dated scan.")
    if "participants" in of_people:
        _compare(of_people["participants"][WHO], sessions[WHO])
    if people is None:
        people = sessions[[WHO]].head(0)
    return _visits(sessions, people, settings)


def _visits(sessions: pd.DataFrame, people: pd.DataFrame, options: Options) -> pd.DataFrame:
    once = people.columns.difference(sessions.columns, sort=False)
    table = sessions.join(people.set_index(WHO)[once], on=WHO)
    table.index = pd.Index(table[WHO] + "_" + table[WHEN].fillna(""))  # messages name a row by it
    dates = table.reindex(columns=DATES)
    given, seen, scanned = (read_dates(dates[name], options.dayfirst) for name in DATES)
    date = given.fillna(seen).fillna(scanned)
    years = _years(table, date, table["age"] if "age" in sessions else None)
    visits = table.drop(columns=DATES, errors="ignore")
    visits = spread_from_entry(visits, table[WHO], years, once.difference(DATES))
    visits = with_columns(visits, date=date if date.notna().any() else None)
    ids = [WHO] if table[WHEN].notna().any() else IDS
    return visit_table(visits.drop(columns=ids), table[WHO], years, options)


def _compare(listed: pd.Series, seen: pd.Series) -> None:
    unseen = listed[~listed.isin(seen)]
    if len(unseen):
        announce(f"{len(unseen)} participants with no session were left out: {some(unseen)}.")
    unlisted = seen[~seen.isin(listed)].unique()
    if len(unlisted):
        announce(f"participants.tsv does not list {some(unlisted)}, who have sessions.")


def _as_the_subjects(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name if name in (WHO, *SHARED) else f"subject_{name}")


def _tables(root: Path, options: Options) -> tuple[dict[str, pd.DataFrame], dict[str, pd.DataFrame]]:
    """By name, the tables with a row per participant, and those with a row per session."""
    of_people = {}
    of_sessions = {}
    paths = list(root.glob("participants.tsv"))
    if paths:
        of_people["participants"] = read_tables(root, paths, WHO, options).drop(columns=WHEN, errors="ignore")
    paths = list(root.glob("sessions.tsv")) or sorted(root.glob("sub-*/sub-*_sessions.tsv"))
    if paths:
        of_sessions["sessions"] = _with_session(read_tables(root, paths, WHEN, options), "sessions")
    phenotypes: dict[str, list[Path]] = {}
    for path in sorted([*root.glob("phenotype/*.tsv"), *root.glob("phenotype/ses-*/*.tsv")]):
        phenotypes.setdefault(path.stem, []).append(path)
    for name, paths in phenotypes.items():
        table = read_tables(root, paths, WHO, options)
        if WHEN in table and table[WHEN].notna().any():
            of_sessions[name if name != "sessions" else "phenotype"] = _with_session(table, name)
        elif table[WHO].is_unique:
            of_people[name] = table.drop(columns=WHEN, errors="ignore")
        else:
            announce(
                f"phenotype/{name}.tsv has several rows of a participant but no session_id, and was left "
                "out. Read it with read_visits."
            )
    return of_people, of_sessions


def _with_session(table: pd.DataFrame, name: str) -> pd.DataFrame:
    lacking = table[WHEN].isna()
    if lacking.any():
        announce(f"Rows of the {name} table with no session_id were left out: {some(table[WHO][lacking])}.")
    return table[~lacking]


def _merged(tables: dict[str, pd.DataFrame], keys: list[str]) -> pd.DataFrame | None:
    """The tables side by side. A shared column fills gaps; another name that is taken gets a suffix."""
    merged = None
    for name, table in tables.items():
        cells.refuse(table[WHO], table.duplicated(keys), f"for the second time in the {name} table.")
        if merged is None:
            merged = table
            continue
        merged = merged.merge(table, "outer", keys, suffixes=("", f"_{name}"))
        for shared in ("acq_time", *SHARED):
            second = f"{shared}_{name}"
            if second in merged and second not in table:
                merged[shared] = cells.filled(merged[shared], merged.pop(second))
    return merged


def _scan_dates(root: Path, options: Options) -> pd.DataFrame | None:
    """When each session's first scan was taken."""
    paths = sorted([*root.glob("sub-*/sub-*_scans.tsv"), *root.glob("sub-*/ses-*/sub-*_scans.tsv")])
    scans = read_scans(root, paths, options)
    dated = scans[scans["acq_time"].notna()]
    if not dated.size:
        return None
    dates = read_dates(dated["acq_time"], options.dayfirst).rename(SCANNED)
    earliest = dates.groupby([dated[WHO], dated[WHEN]], dropna=False).min()
    return earliest.reset_index().astype({WHEN: object})


def _years(table: pd.DataFrame, date: pd.Series, age: pd.Series | None) -> pd.Series:
    """For each participant the fullest clock, with its gaps filled from the others."""
    who = table[WHO]
    came_again = who.duplicated(keep=False)
    clocks = [elapsed(who, date), labelled_years(table[WHEN])]
    if age is not None:
        clocks.append(elapsed(who, age.mask(capped(age))))
    clocks.append(pd.Series(0.0, table.index).mask(came_again))  # an only visit is at time 0
    fullest = np.argmax([clock.groupby(who).transform("count") for clock in clocks], axis=0)
    years = pd.Series(np.choose(fullest, [clock.to_numpy() for clock in clocks]), table.index)
    for clock in clocks:
        years = years.fillna(set_by(who, clock, years))
    if came_again.any() and years[came_again].isna().all():
        raise ValueError(
            f"The sessions ({some(table[WHEN].unique())}) have no times. Give them an acq_time or an age, "
            "or labels such as ses-M12 and ses-week8."
        )
    earliest = years.groupby(who).transform("min")
    return years - earliest.clip(upper=0)
