"""Fit Leaspy on one fold and forecast held-out subjects. It runs in Leaspy's own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from leaspy.io.data import Data
from leaspy.models import LogisticModel

folder = Path(sys.argv[1])
iterations = int(sys.argv[2])
train, past, asked = (
    pd.read_csv(folder / f"{name}.csv", dtype={"ID": str}) for name in ("train", "past", "asked")
)

start = time.process_time()
model = LogisticModel(
    name="logistic", source_dimension=4, obs_models="gaussian-diagonal", dimension=train.shape[1] - 2
)
model.fit(Data.from_dataframe(train), "mcmc_saem", n_iter=iterations, seed=0, progress_bar=False)
fitted = time.process_time()
people = model.personalize(Data.from_dataframe(past), "scipy_minimize", seed=0, progress_bar=False)
staged = time.process_time()

model.estimate(pd.MultiIndex.from_frame(asked), people).to_csv(folder / "forecast.csv")
(folder / "seconds.json").write_text(json.dumps({"fit": fitted - start, "stage": staged - fitted}))
