"""A fitted warp model at work on any number of subjects, chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.workers import Workers

CHUNK = 400  # subjects in one task, at most


@dataclass(frozen=True)
class Runner:
    """Hands a model the markers that it knows, and puts its answers back in order."""

    modelled: NDArray  # per marker
    constants: NDArray  # the forecast of the others: their one value, or NaN

    def narrow(self, records: Records) -> Records:
        return records if self.modelled.all() else replace(records, values=records.values[:, self.modelled])

    def per_row(self, answer: Callable[[Records], NDArray], records: Records, workers: Workers) -> NDArray:
        chunks = _chunks(records, workers)
        tasks = ((self.narrow(records.take(chunk)),) for chunk in chunks)
        answers = np.concatenate(list(workers.map(answer, tasks, len(chunks), "Staging")))
        return answers[np.argsort(records.rows_of(np.concatenate(chunks)))]

    def per_query(
        self, forecast: Callable, records: Records, queries: Queries, q: NDArray, workers: Workers
    ) -> NDArray:
        """(queries, q, markers)."""
        result = np.tile(self.constants, (len(queries.origin), len(q), 1))
        parts = [(chunk, *queries.within(records.rows_of(chunk))) for chunk in _chunks(records, workers)]
        parts = [(chunk, chosen, asked) for chunk, chosen, asked in parts if len(chosen)]
        tasks = ((self.narrow(records.take(chunk)), asked, q) for chunk, _, asked in parts)
        answers = workers.map(forecast, tasks, len(parts), "Forecasting")
        for (_, chosen, _), answer in zip(parts, answers, strict=True):
            result[np.ix_(chosen, np.arange(len(q)), self.modelled)] = answer
        return result


def _chunks(records: Records, workers: Workers) -> list[NDArray]:
    bytes_per_visit = 16_000 + 300 * records.values.shape[1]  # a few posteriors, and features per marker
    return records.chunks(int(np.clip(workers.memory / bytes_per_visit / records.counts.mean(), 1, CHUNK)))
