"""The probabilities of CN, MCI and AD: a forecast of the diagnosis as a graded marker."""

from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from skadprog._arguments import MOST_SHOWN
from skadprog._table.visits import Visits
from skadprog.cohort._diagnoses import onset_labels
from skadprog.progression._positions import grades_in
from skadprog.tadpole._format import CLASSES


def diagnosis_chances(forecaster: Any, visits: Visits, at: pd.MultiIndex, history: Visits) -> NDArray:
    """A row per time in `at`. A forecaster that lacks the diagnosis is fitted with it, on `history`."""
    if "dx" not in forecaster.markers_:
        forecaster = _with_diagnosis(forecaster, _graded(history))
    elif grades_in(forecaster).get("dx") != CLASSES:
        raise ValueError(
            f"The forecaster's marker 'dx' must have the grades {CLASSES}. Recode it, and refit."
        )
    return forecaster.forecast_proba(markers(forecaster, _graded(visits)), at, "dx").to_numpy()


def markers(forecaster: Any, visits: Visits) -> pd.DataFrame:
    """The forecaster's X. A column that the table lacks, as D3 lacks many, was not measured."""
    return visits.data.reindex(columns=forecaster.feature_names_in_).set_axis(visits.index)


def _with_diagnosis(forecaster: Any, history: Visits) -> Any:
    dx = history.data["dx"].set_axis(history.index)
    onset = onset_labels(dx, "dx", "MCI", "AD", CLASSES)
    if onset["progress"].isna().all():
        raise ValueError(
            "The forecaster has no marker 'dx', and nobody here is seen to go from MCI to AD, so diagnoses "
            "cannot be learned. Fit it with 'dx' in X, or pass the training visits (D1) as `history`."
        )
    stager = clone(getattr(forecaster, "stager_", forecaster)).set_params(method="joint")
    return stager.fit(markers(forecaster, history).assign(dx=dx), onset)


def _graded(visits: Visits) -> Visits:
    dx = visits.data["dx"].astype(object)
    other = sorted(set(dx.dropna()) - set(CLASSES), key=str)
    if other:
        raise ValueError(f"Column 'dx' has {other[:MOST_SHOWN]}. TADPOLE knows only {CLASSES}: recode them.")
    return replace(visits, data=visits.data.assign(dx=pd.Categorical(dx, CLASSES, ordered=True)))
