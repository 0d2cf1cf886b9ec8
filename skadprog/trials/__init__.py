"""Plan and analyse a randomised trial of a treatment that slows the disease."""

from skadprog.trials._effect import treatment_effect
from skadprog.trials._planning import enrichment, sample_size

__all__ = ["enrichment", "sample_size", "treatment_effect"]
