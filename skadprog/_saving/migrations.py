"""What becomes of the tags that `registry` no longer lists.

Each function gets the fields of an old object, and returns a `Saved` with a later tag. It changes nothing
that it is given. Migrations run from the top down, so everything within those fields is still as the file
has it: our objects are `Saved`, and scikit-learn's are themselves. Whatever a function leaves in its result
is migrated in turn, and a class that only its owner's migration reads needs no entry anywhere.
"""

from collections.abc import Callable

import numpy as np

from skadprog._saving import format_1, format_2, format_4
from skadprog._saving.plain import Fields, Saved


def _roles(fields: Fields) -> Saved:
    """Models of healthy ageing had a class of their own for columns, with age apart from the covariates."""
    names, categories = (fields["covariates"].fields[key] for key in ("names", "categories"))
    size = 1 + sum(len(categories[name][1:]) if name in categories else 1 for name in names)
    covariates = Saved("Covariates/1", {"names": [fields["age"], *names], "categories": categories})
    kept = {name: value for name, value in fields.items() if name != "age"}
    return Saved(
        "Columns/1", kept | {"covariates": covariates, "mean": np.zeros(size), "spread": np.ones(size)}
    )


MIGRATIONS: dict[str, Callable[[Fields], Saved]] = {
    "BoostedForecaster/1": format_1.boosted_forecaster,
    "Roles/1": _roles,
    "TimeWarpRegressor/1": format_1.time_warp_regressor,
    "Boosted/1": format_2.boosted,
    "BoostedForecaster/2": format_2.boosted_forecaster,
    "Calibrated/1": format_2.calibrated,
    "DiseaseCourseMixture/1": format_2.mixture,
    "Dynamics/2": format_2.dynamics,
    "Prior/1": format_2.prior,
    "Stager/1": format_2.stager,
    "Threshold/1": format_2.threshold,
    "TimeWarpRegressor/2": format_2.time_warp_regressor,
    "Markers/1": format_4.markers,
    "ProgressClassifier/1": format_4.classifier,
    "QuantileProgressionModel/1": format_4.curves,
}


def migrate(saved: Saved) -> Saved:
    """The same object under the tag that this release builds. Its fields may still hold old ones."""
    while saved.tag in MIGRATIONS:
        saved = MIGRATIONS[saved.tag](saved.fields)
    return saved
