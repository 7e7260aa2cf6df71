"""Fit a simulator's parameters to observed statistics. See docs/inference.md."""

from kembo.findings.posterior import PosteriorFindings
from kembo.inference.fitting import infer
from kembo.inference.kelfi.active import ActiveKELFI
from kembo.inference.kelfi.method import KELFI
from kembo.inference.kelfi.posterior import KELFIPosterior
from kembo.inference.posterior import Posterior

__all__ = ["KELFI", "ActiveKELFI", "KELFIPosterior", "Posterior", "PosteriorFindings", "infer"]
