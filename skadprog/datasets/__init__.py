"""Simulated cohorts, and readers of study files."""

from skadprog.datasets._cohort import make_cohort
from skadprog.datasets._fetch import fetch_cohort
from skadprog.datasets._known_curves import TrueCurves, make_known_curves
from skadprog.datasets._readers.adni import read_adnimerge, read_ucsf_freesurfer
from skadprog.datasets._readers.bids import read_bids
from skadprog.datasets._readers.freesurfer import read_freesurfer
from skadprog.datasets._readers.join import join_visits
from skadprog.datasets._readers.lab import read_visits
from skadprog.datasets._readers.markers import select_markers
from skadprog.datasets._readers.nacc import read_nacc
from skadprog.datasets._readers.oasis import read_oasis

__all__ = [
    "TrueCurves",
    "fetch_cohort",
    "join_visits",
    "make_cohort",
    "make_known_curves",
    "read_adnimerge",
    "read_bids",
    "read_freesurfer",
    "read_nacc",
    "read_oasis",
    "read_ucsf_freesurfer",
    "read_visits",
    "select_markers",
]
