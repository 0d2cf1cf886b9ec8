"""What a visit's tests owe to the earlier ones: practice, and noise that they share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import LEAST_TEST_WEIGHT
from skadprog._numerics.records import Records


class Repeats(NamedTuple):
    unpractised: NDArray  # per row: whether none of its markers was measured before
    crowding: NDArray  # (rows, markers): the factor on the SD of each value's noise

    @classmethod
    def of(cls, records: Records, measured: NDArray, memory: float) -> "Repeats":
        """Tests of a marker within the time `memory` have the weight of one test between them."""
        n_before = np.cumsum(measured, axis=0, dtype=np.int32) - measured  # over all subjects
        earlier = n_before > n_before[records.first[records.subject]]
        again = measured & earlier
        # A visit that measured nothing is unpractised if no earlier one measured anything.
        practised = np.where(measured.any(axis=1), again.any(axis=1), earlier.any(axis=1))
        gaps = (records.time[1:] - records.time[:-1])[records.subject[1:] == records.subject[:-1]]
        if not (gaps < memory).any():
            return cls(~practised, np.ones(measured.shape))
        before = records.previous(measured)
        waited = np.where(again, records.time[:, None] - records.time[before], np.inf)
        weights = (waited / memory).clip(LEAST_TEST_WEIGHT, 1)
        return cls(~practised, weights**-0.5)
