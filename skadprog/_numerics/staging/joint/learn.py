"""Stochastic EM for the joint model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.normal import even_draws
from skadprog._numerics.records import Records
from skadprog._numerics.staging.joint.labels import log_labels
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.start import broad_prior, clock, initial_model
from skadprog._numerics.staging.joint.statistics import Statistics, collect
from skadprog._numerics.staging.joint.tempering import best_temper
from skadprog._numerics.staging.joint.update import update
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.workers import Workers

WARM_UP = 2  # rounds on converters alone, whose place in the disease is known
ROUNDS = 6  # rounds on a sample of everyone, before the last one on the whole cohort
SAMPLE = (350, 250)  # subjects without and with a seen onset in such a sample
DRAWS = 600  # warps drawn in each of the last two rounds, for a small cohort
N_FOLDS = 4
JUDGES = 800  # held-out subjects on which the blocks are tempered
CHUNK = 150  # subjects in one task


@dataclass(frozen=True)
class Learned:
    model: JointModel
    folds: list[tuple[NDArray, JointModel]]  # subjects, and the model re-estimated without them
    noticed: float  # see `log_labels`
    timescale: float


def learn(
    records: Records, onsets: Onsets, bounds: NDArray, affine: bool, smoothness: float, workers: Workers
) -> Learned:
    """The result depends on the order of the subjects, so the caller gives them in a canonical one."""
    span, timescale = clock(records, onsets)
    # Rates cannot be learned where nobody was seen twice.
    model = initial_model(records, bounds, span, timescale, affine and records.counts.max() > 1)
    em = _EM(records, onsets, timescale, smoothness, workers)
    prior, others = model.prior, 1 - onsets.seen.mean()
    for round_ in range(WARM_UP):
        model = replace(em.improve(model, round_), prior=prior)
    model = replace(model, prior=others * broad_prior(model.grid) + (1 - others) * prior)
    for round_ in range(WARM_UP, WARM_UP + ROUNDS):
        model = em.improve(model, round_)
    return em.finish(model)


class _EM:
    def __init__(
        self, records: Records, onsets: Onsets, timescale: float, smoothness: float, workers: Workers
    ) -> None:
        self.records, self.onsets, self.workers = records, onsets, workers
        self.timescale, self.smoothness, self.noticed = timescale, smoothness, 0.9
        self.groups = [np.flatnonzero(~onsets.seen), np.flatnonzero(onsets.seen)]
        self.sizes = np.array([len(group) for group in self.groups])

    def improve(self, model: JointModel, round_: int) -> JointModel:
        """One round on a sample."""
        sample = _sample(self.groups, round_)
        chunks = self._chunks(sample[1] if round_ < WARM_UP else np.concatenate(sample))
        parts, logliks = zip(*self._expect(model, chunks, round_), strict=True)
        sums = reduce(Statistics.plus, parts)
        if round_:  # flat curves give no evidence
            model = replace(model, temper=self._temper([model] * len(chunks), chunks, logliks))
        if round_ >= WARM_UP:
            missed, recorded = sums.onsets * self.sizes / np.maximum([len(part) for part in sample], 1)
            self.noticed = float(np.clip((recorded + 0.9) / (recorded + missed + 1), 0.01, 0.99))
        return self._maximise(model, sums)

    def finish(self, model: JointModel) -> Learned:
        """The last round takes everyone, and keeps each fold's sums apart so that it can be left out."""
        everyone = np.concatenate(self.groups)
        folds = [everyone[k::N_FOLDS] for k in range(min(N_FOLDS, len(everyone)))]
        owners, chunks = zip(
            *((k, chunk) for k, fold in enumerate(folds) for chunk in self._chunks(fold)), strict=True
        )
        totals: dict[int, Statistics] = {}
        for k, (part, _) in zip(owners, self._expect(model, chunks, WARM_UP + ROUNDS), strict=True):
            totals[k] = totals[k].plus(part) if k in totals else part
        sums = reduce(Statistics.plus, totals.values())
        without = [
            self._maximise(model, sums.plus(own, -1) if len(folds) > 1 else sums) for own in totals.values()
        ]

        judges = [fold[:: len(everyone) // JUDGES + 1] for fold in folds]
        tasks = zip(without, map(self.records.take, judges), strict=True)
        logliks = list(self.workers.map(JointModel.log_likelihood, tasks, len(folds), "Tempering"))
        temper = self._temper(without, judges, logliks)
        model, *without = (replace(each, temper=temper) for each in (self._maximise(model, sums), *without))
        return Learned(model, list(zip(folds, without, strict=True)), self.noticed, self.timescale)

    def _expect(
        self, model: JointModel, chunks: Sequence[NDArray], round_: int
    ) -> Iterator[tuple[Statistics, NDArray]]:
        # A small cohort gets several draws per subject towards the end, or chance would show in the result.
        draws = np.clip(DRAWS // self.sizes.sum(), 1, 4) if round_ >= WARM_UP + ROUNDS - 1 else 1
        chances = ((np.arange(draws)[:, None] + even_draws(round_, who)) / draws for who in chunks)
        tasks = (
            (model, self.records.take(who), self.onsets.take(who), self.noticed, chance)
            for who, chance in zip(chunks, chances, strict=True)
        )
        return self.workers.map(collect, tasks, len(chunks), f"Round {round_ + 1}")

    def _maximise(self, model: JointModel, sums: Statistics) -> JointModel:
        return update(model, sums, self.sizes, self.timescale, self.smoothness)

    def _temper(self, models: list[JointModel], parts: list[NDArray], logliks: Sequence[NDArray]) -> NDArray:
        """From each part's subjects, with the likelihoods that its model gave them."""
        log_prior = np.repeat([np.log(model.prior) for model in models], [len(who) for who in parts], axis=0)
        labels = log_labels(models[0].grid, self.onsets.take(np.concatenate(parts)), self.noticed)
        return best_temper(log_prior, np.concatenate(logliks, axis=1), labels)

    def _chunks(self, subjects: NDArray) -> list[NDArray]:
        return [subjects[chunk] for chunk in self.records.take(subjects).chunks(CHUNK)]


def _sample(groups: list[NDArray], round_: int) -> list[NDArray]:
    """Up to `SAMPLE` subjects, evenly spread over each group; each round takes others."""
    sizes = np.minimum(SAMPLE, [len(group) for group in groups])
    places = [(np.arange(size) + even_draws(round_)) / max(size, 1) for size in sizes]
    return [group[(place * len(group)).astype(int)] for group, place in zip(groups, places, strict=True)]
