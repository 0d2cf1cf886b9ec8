"""Save one small model of each estimator, with its output: python tests/saving/make_models.py

Every later release must open these files. So once a format has been released, never run this for it again:
raise the format's number, which starts a new folder. A model with a CSV file of its own name is asked about
those visits, and the others about visits.csv.
"""

import json
from pathlib import Path

import nibabel
import numpy as np
from sklearn.base import clone

import skadprog
from skadprog._saving.archive import FORMAT
from skadprog.atlas import ProgressionAtlas
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.progression import ProgressClassifier

COLUMNS = ["age", "MMSE", "hippocampus", "caudate"]


def fit_models(visits):
    """Each model under its file's name, and the calls whose results are kept. "X" stands for new visits."""
    X, dx, onset = visits[COLUMNS], visits["dx"], label_onset(visits)
    curves = skadprog.QuantileProgressionModel(covariates=["age"], bounds={"MMSE": (0, 30)})
    stager = skadprog.TimeWarpRegressor(covariates=curves.covariates, bounds=curves.bounds)
    shifter = clone(stager).set_params(warp="translation")  # a far smaller file
    distance = np.linalg.norm(np.indices((12, 12, 12)) - 5.5, axis=0)
    balls = [nibabel.Nifti1Image(np.clip(radius - distance, 0, 1), np.eye(4)) for radius in (4.5, 4, 3.5)]
    transform = {"transform": ["X"]}
    forecasts = {"predict": ["X"], "predict_interval": ["X"], "risk": ["X", 2], "forecast": ["X", [1, 3]]}
    return {
        "age_correction": (skadprog.AgeCorrection(reference_label="CN").fit(X, dx), transform),
        "null_model": (skadprog.NullModelResidualTransformer(reference_label="CN").fit(X, dx), transform),
        "norms": (skadprog.NormativeModel(reference_label="CN", change=True).fit(X, dx), transform),
        "history": (skadprog.HistoryFeatures(covariates=["age"]).fit(X), transform),
        "curves": (clone(curves).fit(X, onset["progress"]), transform | {"quantile": [[-2, 2], [0.1, 0.9]]}),
        "stager": (clone(stager).fit(X, onset), transform | forecasts | {"summary": []}),
        "graded_stager": (
            clone(shifter).fit(X.assign(MMSE=30 - 6 * dx.cat.codes), onset),
            {"forecast_proba": ["X", [2], "MMSE"], "risk": ["X", 2]},
        ),
        "published_stager": (clone(stager).set_params(method="independent").fit(X, onset), forecasts),
        "boosted": (skadprog.BoostedForecaster(shifter).fit(X, onset), forecasts),
        "classifier": (ProgressClassifier(shifter).fit(X, dx, **onset), {"predict_proba": ["X"]}),
        "mixture": (
            skadprog.DiseaseCourseMixture(2, covariates=["age"], reference_label="CN").fit(X, dx),
            transform | {"predict_proba": ["X"], "forecast": ["X", [1, 3]], "ordering": []},
        ),
        "atlas": (ProgressionAtlas(n_iter=1, n_points=2).fit(balls, [-1, 0, 1]), {"predict": [0.5]}),
    }


def output(model, method, arguments, X):
    result = getattr(model, method)(*(X if argument == "X" else argument for argument in arguments))
    return np.asarray(result.get_fdata()[6, 6] if hasattr(result, "get_fdata") else result, dtype=float)


if __name__ == "__main__":
    folder = Path(__file__).parent / "models" / f"format_{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    new = make_cohort(3, max_visits=3, missing=0, random_state=1).visits[COLUMNS].round(3)
    new.to_csv(folder / "visits.csv")
    for name, (model, calls) in fit_models(make_cohort(70, random_state=0).visits).items():
        skadprog.save(model, folder / f"{name}.skops")
        expected = [[*call, output(model, *call, new).round(8).tolist()] for call in calls.items()]
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
