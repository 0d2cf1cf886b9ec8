"""Four cohorts with a graded marker, `stage`, and the task of forecasting it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from protocols import studies


def _graded(study, column, grades):
    """The `column` gives way to `stage`, in which its `grades` count from 0."""
    positions = study.table[column].map(dict(zip(grades, range(len(grades)), strict=True)))
    return replace(
        study,
        table=study.table.assign(stage=pd.Categorical(positions, range(len(grades)), ordered=True)),
        markers=[*(name for name in study.markers if name != column), "stage"],
        bounds={name: ends for name, ends in study.bounds.items() if name != column},
    )


def adni(data):
    """Healthy, MCI, dementia."""
    return _graded(studies.adni(data), "dx", ["CN", "MCI", "AD"])


def paquid(data):
    """Four levels of dependence in daily life."""
    return _graded(studies.paquid(data), "HIER", [0, 1, 2, 3])


def liver(data):
    """Oedema: none, mild, or in spite of diuretics."""
    return _graded(studies.liver(data), "edema", [0, 0.5, 1])


def transplant(data):
    """Disease of a transplanted heart's arteries: none, mild, severe. Onset is death."""
    return _graded(studies.transplant(data), "stage", ["none", "mild", "severe"])


STUDIES = {study.__name__: study for study in (adni, paquid, liver, transplant)}


def tasks(table):
    """From the first visit, and from the earlier half: the visits that are shown, and the later stages."""
    first = table.groupby("subject").cumcount() == 0
    splits = {"first visit": (table[first], table[~first]), "earlier half": studies.halves(table)}
    for name, (past, future) in splits.items():
        rated = past["stage"].dropna().index.unique("subject")
        yield name, past, future.loc[future.index.isin(rated, level="subject"), "stage"].dropna()


def ranked_scores(truth, chances):
    """Each visit's squared errors of "this stage or an earlier one", summed over the stages."""
    reached = truth.cat.codes.to_numpy()[:, None] <= np.arange(chances.shape[1])
    return pd.Series(((np.cumsum(chances, axis=1) - reached) ** 2).sum(axis=1), truth.index)
