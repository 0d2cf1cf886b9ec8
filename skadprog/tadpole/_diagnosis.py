"""From a forecaster of markers and of one onset to the probabilities of CN, MCI and AD."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skadprog._table.visits import Visits
from skadprog.progression._positions import positions
from skadprog.tadpole._format import CLASSES

CUTS = (1, 2, 4, 7)  # numbers of first visits, from which the later diagnoses are forecast in training
RISK_YEARS = 3


def diagnosis_codes(visits: Visits) -> NDArray:
    """Each visit's place in `CLASSES`, or NaN."""
    dx = visits.data["dx"].astype(object)
    if other := sorted(set(dx.dropna()) - set(CLASSES), key=str):
        raise ValueError(f"Column 'dx' has {other[:10]}. TADPOLE knows only {CLASSES}: recode them.")
    return dx.map({name: code for code, name in enumerate(CLASSES)}).to_numpy(dtype=float)


def learn_diagnoses(forecaster: Any, visits: Visits) -> Any:
    """A logistic model of each later diagnosis, from what `describe` says of the visits before it."""
    codes, features, outcomes = diagnosis_codes(visits), [], []
    for cut in CUTS:
        if (later := (visits.number >= cut) & ~np.isnan(codes)).any():
            earlier = visits.take((visits.number < cut) & np.isin(visits.subject, visits.subject[later]))
            at = visits.index[later]
            features.append(
                describe(forecaster, earlier, at, forecaster.forecast(markers(forecaster, earlier), at, 0.5))
            )
            outcomes.append(codes[later])
    if absent := [name for code, name in enumerate(CLASSES) if not any(code in each for each in outcomes)]:
        raise ValueError(
            f"No follow-up visit has the diagnosis {absent}, so its probability cannot be learned. Pass the "
            "training visits (D1) as `history`."
        )
    steps = SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression(solver="newton-cg")
    return make_pipeline(*steps).fit(np.vstack(features), np.concatenate(outcomes))


def describe(forecaster: Any, visits: Visits, at: pd.MultiIndex, medians: pd.DataFrame) -> NDArray:
    """A row per time in `at`: the forecast markers and, by last diagnosis, the time ahead and the risk."""
    subject, time, _ = visits.future(at)
    last = visits.last[subject]
    codes = pd.Series(diagnosis_codes(visits)[visits.order]).groupby(visits.subject[visits.order]).last()
    known = codes.to_numpy()[subject, None] == np.arange(len(CLASSES))
    horizon = min(RISK_YEARS, forecaster.longest_horizon_)
    risk = forecaster.risk(markers(forecaster, visits), horizon).to_numpy()[last]
    terms = np.column_stack([np.ones(len(at)), np.sqrt(time - visits.time[last]), risk])
    return np.hstack(
        [positions(medians).to_numpy(), (known[:, :, None] * terms[:, None]).reshape(len(at), -1)]
    )


def markers(forecaster: Any, visits: Visits) -> pd.DataFrame:
    """The forecaster's X. A column that the table lacks, as D3 lacks many, was not measured."""
    return visits.data.reindex(columns=forecaster.feature_names_in_).set_axis(visits.index)
