"""A fitted warp model at work on any number of subjects, chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.workers import Workers

CHUNK = 1500  # visits in one task; more would leave the processor's cache


@dataclass(frozen=True)
class Runner:
    """Hands a model the markers that it knows, and puts its answers back in order."""

    modelled: NDArray  # per marker
    constants: NDArray  # the forecast of the others: their one value, or NaN

    def narrow(self, records: Records) -> Records:
        return records if self.modelled.all() else replace(records, values=records.values[:, self.modelled])

    def per_row(self, answer: Callable[[Records], NDArray], records: Records, workers: Workers) -> NDArray:
        if len(records.counts) == 1:  # for one patient, splitting and sorting would take much of the time
            (answers,) = workers.map(answer, [(self.narrow(records),)], 1, "Staging")
            return answers
        chunks = _chunks(records, workers)
        tasks = ((self.narrow(records.take(chunk)),) for chunk in chunks)
        answers = np.concatenate(list(workers.map(answer, tasks, len(chunks), "Staging")))
        return answers[np.argsort(records.rows_of(np.concatenate(chunks)))]

    def per_query(
        self, answer: Callable, records: Records, queries: Queries, shape: tuple[int, ...], workers: Workers
    ) -> NDArray:
        """(queries, *shape). Any axis before the last counts the quantiles or the draws."""
        result, size = np.empty((len(queries.origin), *shape)), np.prod(shape[:-1])
        chunks = _chunks(records, workers, len(queries.origin) / len(records.time) * (1 + size / 8))
        parts = [(chunk, *queries.within(records.rows_of(chunk))) for chunk in chunks]
        parts = [(chunk, chosen, asked) for chunk, chosen, asked in parts if len(chosen)]
        tasks = ((self.narrow(records.take(chunk)), asked) for chunk, _, asked in parts)
        answers = workers.map(answer, tasks, len(parts), "Forecasting")
        for (_, chosen, _), values in zip(parts, answers, strict=True):
            result[chosen] = values
        return result

    def widen(self, values: NDArray, others: NDArray | float) -> NDArray:
        """From (..., modelled markers) to (..., markers)."""
        if self.modelled.all():
            return values.astype(float, copy=False)
        result = np.broadcast_to(others, (*values.shape[:-1], len(self.modelled))).astype(float)
        result[..., self.modelled] = values
        return result


def _chunks(records: Records, workers: Workers, queries_per_visit: float = 0.0) -> list[NDArray]:
    bytes_per_visit = (16_000 + 300 * records.values.shape[1]) * (1 + queries_per_visit)  # mostly posteriors
    visits = min(workers.memory / bytes_per_visit, CHUNK)
    return records.chunks(max(int(visits / records.counts.mean()), 1))
