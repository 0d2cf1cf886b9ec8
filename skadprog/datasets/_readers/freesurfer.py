"""The tables that FreeSurfer's asegstats2table and aparcstats2table write.

The structures' names are those of the page MorphometryStats in FreeSurfer's wiki.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.files import load, read_table, tidy
from skadprog.datasets._readers.layout import FilePath, Layout, Options
from skadprog.datasets._readers.table import timed, visit_table

CORTICAL = "thickness|thicknessstd|area|volume|meancurv|gauscurv|foldind|curvind"
# The first header cell names the measure: Measure:volume, lh.aparc.thickness.
STATS = Layout("Measure:volume", subject_pattern=rf"measure\w+|[lr]h(aparc\w+|\w+({CORTICAL}))", whole=False)
OF_THE_HEAD = re.compile(r"eTIV|EstimatedTotalIntraCranialVol|BrainSegVolNotVent")  # the same in every table
STRUCTURE = re.compile(
    rf"(Left|Right)[-.][A-Z].+|[lr]h_.+_({CORTICAL})|Brain-Stem|CSF|bankssts|cuneus|{OF_THE_HEAD.pattern}"
)
CAN_BE_ZERO = re.compile(r"hypointens|5th.vent|vessel|holes|curv|foldind", re.IGNORECASE)
SAME_VALUE = 1e-4  # tables round a measure differently


def read_freesurfer(
    tables: FilePath | Sequence[FilePath],
    qdec: FilePath | None = None,
    *,
    time: str | None = None,
    unit: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read tables from ``asegstats2table`` and ``aparcstats2table``, with times from a qdec table.

    Parameters
    ----------
    tables : path or list of paths
        Tables with a row or a column per scan. Those of one measure are stacked. Where several measures have
        a structure, all but ``Measure:volume`` are appended to its name.
    qdec : path, optional
        A table with ``fsid``, ``fsid-base`` and the time; its other columns are kept. Without it, every
        scan is another person.
    time : str, optional
        The column of ``qdec`` that has the times. By default ``years``, or else the third.
    unit : str, optional
        As in :func:`read_visits`.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    scans : DataFrame
        Indexed by ``fsid-base`` and time. FreeSurfer writes 0 for a structure that it did not find; that
        becomes NaN, except where 0 is a real value (hypointensities, vessels, the fifth ventricle, surface
        holes, curvature).

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_freesurfer
    >>> folder = Path(mkdtemp())
    >>> _ = (folder / "aseg.txt").write_text("Measure:volume Left-Amygdala\\nann_2.long.ann 1510.5\\n")
    >>> _ = (folder / "qdec.dat").write_text("fsid fsid-base years\\nann_2 ann 0.5\\n")
    >>> read_freesurfer(folder / "aseg.txt", folder / "qdec.dat").reset_index()
      subject  time   fsid  Left-Amygdala
    0     ann   0.5  ann_2         1510.5
    """
    settings = Options(**options)
    paths = [tables] if isinstance(tables, str | PathLike) else list(tables)
    if not paths:
        raise ValueError("`tables` is empty. Give at least one stats table.")
    stats = _combined([_read_stats(path, settings, longitudinal=qdec is not None) for path in paths])
    if qdec is None:
        return visit_table(stats, stats.index.to_series(), pd.Series(0.0, stats.index), settings)

    table, time = _read_qdec(qdec, time, settings)
    unlisted = stats.index.difference(table["fsid"].dropna())
    if len(unlisted) == len(stats):
        raise ValueError(
            f"No scan ({some(unlisted)}) is among the qdec table's fsid ({some(table['fsid'])})."
        )
    if len(unlisted):
        announce(f"{len(unlisted)} scans that the qdec table does not list were left out: {some(unlisted)}.")
    unmeasured = table["fsid"][~table["fsid"].isin(stats.index)]
    if len(unmeasured):
        announce(f"{len(unmeasured)} scans in the qdec table are in no stats table: {some(unmeasured)}.")
    visits, clock = timed(table, "fsid-base", time, unit, {}, settings)
    visits = visits.merge(stats, "left", left_on="fsid", right_index=True, suffixes=(" (qdec)", ""))
    return visit_table(visits, table["fsid-base"], clock.times, settings, clock.in_years)


def _read_qdec(path: FilePath, time: str | None, options: Options) -> tuple[pd.DataFrame, str]:
    required = ["fsid", time] if time else ["fsid"]
    layout = Layout("fsid-base", required, ["years"], text=["fsid"], comment="#", whole=False)
    stored = load(path, layout, options)
    others = [name for name in stored.table.columns if name not in ("fsid", "fsid-base")]
    if not others:
        raise ValueError(f"{stored.source} has no times. Give it a third column, such as years.")
    time = time or ("years" if "years" in others else others[0])
    return tidy(stored, replace(layout, clocks=[time]), options), time


def _combined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Batches of one measure go below one another, and measures side by side."""
    batches: dict[str, dict[str, list[pd.Series]]] = {}
    for table in tables:
        for name, column in table.items():
            measure = "" if OF_THE_HEAD.fullmatch(name) else key(table.index.name)
            batches.setdefault(name, {}).setdefault(measure, []).append(column)
    columns = {}
    for name, measures in batches.items():
        for measure, parts in measures.items():
            plain = len(measures) == 1 or measure == key(STATS.subject)
            columns[name if plain else f"{name} ({parts[0].index.name})"] = _stacked(parts)
    return pd.DataFrame(columns)


def _stacked(parts: list[pd.Series]) -> pd.Series:
    if len(parts) == 1:
        return parts[0]
    values = pd.concat(parts)
    first = values.groupby(level=0).first()
    differ = ~np.isclose(cells.numbers(values), first[values.index], rtol=SAME_VALUE) & values.notna()
    if differ.any():
        raise ValueError(
            f"Scan {differ.idxmax()!r} has different values of {values.name!r} in two tables. "
            "Keep one run of each."
        )
    return first


def _read_stats(path: FilePath, options: Options, longitudinal: bool) -> pd.DataFrame:
    """The measures by time point."""
    table = read_table(path, STATS, options)
    runs = table.pop(STATS.subject_in(table.columns))
    cells.refuse(runs, runs.isna(), "but every row needs the name of its scan.")
    transposed = not _names_structures(table.columns) and _names_structures(runs)  # as by --transpose
    if transposed:
        cells.refuse(runs, runs.duplicated(), "for the second time. Keep one row of each structure.")
        scan_names = pd.Series(table.columns, table.columns, name=runs.name)
        table = table.set_axis(list(runs)).T
        runs = scan_names
    if not longitudinal and len(runs) > 1:
        repeats = runs.str.contains(r"\.long\.|ses-")
        cells.refuse(runs, repeats, "one of a person's visits. Pass `qdec` to say whose it is, and when.")
    scans = runs.str.replace(r"^.*/(?=.)|\.long\..*|/$", "", regex=True)
    cells.refuse(runs, scans.duplicated(), "a second run of the same scan. Keep one run of each.")
    absent = (table == 0) & [not CAN_BE_ZERO.search(name) for name in table.columns]
    return table.mask(absent).set_axis(pd.Index(scans, name=runs.name))


def _names_structures(names: Iterable[str]) -> bool:
    return any(STRUCTURE.fullmatch(name) for name in names)
