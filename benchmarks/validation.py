"""`risk_report` and decision curves: beside riskRegression and dcurves, and against a known truth.

Run: python benchmarks/validation.py DATA [--parts ...]
"agreement" and "speed" need Rscript with riskRegression. "agreement" also needs scikit-survival and dcurves.
"""

import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from _common import parser, show, timed
from protocols import studies
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skadprog import HistoryFeatures, TimeWarpRegressor
from skadprog.metrics import risk_report
from skadprog.model_selection import out_of_fold
from skadprog.plotting import DecisionCurveDisplay

OUTCOME = ["event", "duration"]
HORIZON = 3.0
DEATH_RATE = 0.03
USUAL = (0.06, 1.0, 0.0)  # the median hazard of onset at entry, the SD of its logarithm, and its yearly rise
RARE = (0.003, 2.5, 0.0)
RISING = (0.02, 1.0, 0.2)
SIZES = (60, 150, 500, 5000)
# name: the subjects of a cohort, their hazards, whether visits are yearly, and the landmark
DESIGNS = {
    **{f"{n:,}, yearly": (n, USUAL, True, None) for n in SIZES},
    **{f"{n:,}, irregular and rising": (n, RISING, False, None) for n in SIZES},
    "500, at a landmark": (500, USUAL, True, 2.5),
    "5,000, at a landmark": (5000, USUAL, True, 2.5),
    "250, at entry, with a high AUC": (250, RARE, True, 0.0),
}


def score_in_r(y, risks):
    """A row per model, horizon and measure; and the CPU seconds of `Score` alone."""
    columns = {f"{name}@{horizon:g}": risk[horizon] for name, risk in risks.items() for horizon in risk}
    with TemporaryDirectory() as folder:
        y.assign(**columns).to_csv(Path(folder, "risks.csv"), index=False)
        command = [
            "Rscript",
            Path(__file__).resolve().parent / "peers" / "score.R",
            "risks.csv",
            "scores.csv",
        ]
        seconds = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        return pd.read_csv(Path(folder, "scores.csv"), index_col=[0, 1, 2]), float(seconds)


def beside_score(y, risks):
    report = risk_report(y, risks)
    rows = {}
    for (model, horizon, measure), theirs in score_in_r(y, risks)[0].iterrows():
        ours = report.loc[model, horizon]
        width = ours[f"{measure}_upper"] - ours[f"{measure}_lower"]
        rows[model, horizon, measure] = {
            "ours": ours[measure],
            "less Score's": ours[measure] - theirs["value"],
            "width over Score's": width / (theirs["upper"] - theirs["lower"]),
        }
    return pd.DataFrame(rows).T


def beside_dcurves(y, risks):
    """The largest difference in net benefit. dcurves knows one kind of event, so the others are censored."""
    from dcurves import dca

    y = y.assign(event=y["event"].eq(1).astype(int))
    thresholds = np.arange(1, 51) / 100
    ours = DecisionCurveDisplay.from_predictions(y, risks, thresholds=thresholds).net_benefit
    ours = ours.rename(columns={"Treat all": "all", "Treat none": "none"})
    rows = {}
    for horizon in ours.index.unique("horizon"):
        table = y.assign(**{name: risk[horizon] for name, risk in risks.items()}).reset_index(drop=True)
        theirs = dca(table, "event", list(risks), thresholds, time=horizon, time_to_outcome_col="duration")
        theirs = theirs.pivot(index="threshold", columns="model", values="net_benefit").astype(float)
        gaps = (ours.loc[horizon] - theirs).abs()
        rows[horizon] = {"compared": gaps.count().sum(), "largest difference": f"{gaps.max(axis=None):.1e}"}
    return pd.DataFrame(rows).T


def agreement(data):
    """Each person's first visit, with the risks of a Cox model and of the stager."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    cohorts = {"liver": (studies.liver, [1, 3, 5]), "paquid_deaths": (studies.paquid_deaths, [3, 5, 10])}
    for name, (load, horizons) in cohorts.items():
        study = load(data)
        X = study.table[study.columns]
        y = study.table[OUTCOME]
        history = HistoryFeatures(covariates=study.covariates)
        models = {
            "Cox": make_pipeline(history, StandardScaler(), CoxPHSurvivalAnalysis(alpha=30)),
            "stager": TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds),
        }
        first = y[y["duration"] > 0].groupby("subject").head(1)
        risks = {
            key: out_of_fold(model, X, y, horizon=horizons).loc[first.index] for key, model in models.items()
        }
        scores = beside_score(first, risks)
        show(f"{name}, beside Score", scores, 5)
        print(f"Largest difference: {scores.iloc[:, 1].abs().max():.1e}")
        show(f"{name}, beside dcurves", beside_dcurves(first, risks))


def simulate(n, rng, hazards=USUAL, yearly=True):
    """About yearly visits until an onset, a death, a drop-out, or the study's end after 6 to 12 years.

    It gives the outcome, the risks of two equally good models, and the outcome had nobody been censored.
    The models see each person's hazard through an error that lasts, and another at each visit.
    """
    median, spread, rise = hazards
    log_hazard = rng.normal(np.log(median), spread, n)
    onset = rng.exponential(np.exp(-log_hazard))
    if rise:
        onset = np.log1p(rise * onset) / rise  # Gompertz's law
    death = rng.exponential(1 / DEATH_RATE, n)
    leaves = np.minimum(rng.exponential(20, n), rng.uniform(6, 12, n))
    end = np.minimum(onset, death)
    gaps = np.ones((n, 12)) if yearly else rng.gamma(3, 1 / 3, (n, 24))
    gaps[:, 0] = 0
    times = gaps.cumsum(axis=1)
    subject, visit = np.nonzero(times < np.minimum(end, leaves)[:, None])
    year = times[subject, visit]
    index = pd.MultiIndex.from_arrays([subject, year], names=["subject", "time"])
    event = np.where(onset < death, 1, 2)
    whole = pd.DataFrame({"event": event[subject], "duration": end[subject] - year}, index)
    seen = pd.DataFrame({"event": np.where(end < leaves, event, 0)[subject]}, index)
    seen["duration"] = np.minimum(end, leaves)[subject] - year
    risks = {}
    for name in "AB":
        hazard = np.exp((log_hazard + rng.normal(0, 0.5, n))[subject] + rng.normal(0, 0.3, len(subject)))
        hazard *= np.exp(rise * (year + HORIZON / 2))
        total = hazard + DEATH_RATE
        risks[name] = pd.DataFrame({HORIZON: hazard / total * -np.expm1(-total * HORIZON)}, index)
    return seen, risks, whole


def truth(rng, hazards, yearly, landmark):
    """The measures in a million people with no outcome hidden, by scikit-learn."""
    seen, risks, whole = simulate(1_000_000, rng, hazards, yearly)
    risk = risks["B"][HORIZON].to_numpy()
    left = whole["duration"].to_numpy()
    rows = np.ones(len(left), dtype=bool)
    if landmark is not None:
        rows = (seen.index.get_level_values("time") == int(landmark)) & (seen["duration"] > landmark % 1)
        left = left - landmark % 1
    case = ((whole["event"] == 1) & (left <= HORIZON)).to_numpy()[rows]
    risk = risk[rows]
    line = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(risk.clip(1e-6, 1 - 1e-6))[:, None], case)
    return {
        "brier": np.mean((risk - case) ** 2),
        "auc": roc_auc_score(case, risk),
        "slope": line.coef_.item(),
        "observed": case.mean(),
        "expected": risk.mean(),
        "brier_difference": 0.0,
        "auc_difference": 0.0,
    }


def coverage(n_cohorts):
    rng = np.random.default_rng(0)
    result = {}
    for design, (n, hazards, yearly, landmark) in DESIGNS.items():
        rows = []
        for _ in range(n_cohorts):
            y, risks, _ = simulate(n, rng, hazards, yearly)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Fewer than")  # they are counted below
                rows.append(risk_report(y, risks, landmark=landmark).loc["B", HORIZON])
        reports = pd.DataFrame(rows).dropna()
        result[design] = {"cohorts with an answer": len(reports), "events": reports["events"].median()}
        result[design]["mean AUC"] = reports["auc"].mean()
        for name, value in truth(np.random.default_rng(1), hazards, yearly, landmark).items():
            covered = (reports[f"{name}_lower"] <= value) & (value <= reports[f"{name}_upper"])
            result[design][name] = covered.mean()
    show(f"What the 95% intervals cover, in {n_cohorts} cohorts", result)


def speed():
    result = {}
    for n in (10_000, 100_000):
        y, risks, _ = simulate(n, np.random.default_rng(0))
        entry = y.index.get_level_values("time") == 0
        first = {name: risk[entry] for name, risk in risks.items()}
        calls = {"ours": (y[entry], first), "ours, every visit": (y, risks)}
        result[n] = {
            name: timed(lambda given=given: risk_report(*given), clock=time.process_time)[1]
            for name, given in calls.items()
        }
        result[n]["Score"] = score_in_r(y[entry], first)[1]
        result[n]["Score over ours"] = result[n]["Score"] / result[n]["ours"]
    show("CPU seconds for two models at one horizon, by the number of people", result)


def main():
    arguments = parser(__doc__)
    parts = ["agreement", "coverage", "speed"]
    arguments.add_argument("--parts", nargs="*", choices=parts, default=parts)
    arguments.add_argument("--cohorts", type=int, default=1000, help="to simulate for each design")
    options = arguments.parse_args()
    if "agreement" in options.parts:
        agreement(options.data)
    if "coverage" in options.parts:
        coverage(options.cohorts)
    if "speed" in options.parts:
        speed()


if __name__ == "__main__":
    main()
