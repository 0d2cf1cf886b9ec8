"""From diagnoses to what the estimators take: onsets, labels, groups and the reference cohort."""

from skadprog.cohort._csf import csf_profile, estimate_csf_cutoffs
from skadprog.cohort._diagnoses import diagnosis_groups, label_onset, last_diagnosis
from skadprog.cohort._outcome import label_outcome
from skadprog.cohort._selection import age_groups, reference_mask

__all__ = [
    "age_groups",
    "csf_profile",
    "diagnosis_groups",
    "estimate_csf_cutoffs",
    "label_onset",
    "label_outcome",
    "last_diagnosis",
    "reference_mask",
]
