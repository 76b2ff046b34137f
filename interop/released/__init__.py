"""Records what a release offers and stores, for `suites/test_released.py` to check later builds."""

from harness.processes import ROOT

# One folder for each release, named by its version.
RELEASES = ROOT.parent / "crates/compat/releases"
