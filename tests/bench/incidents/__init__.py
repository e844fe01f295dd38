"""Plants incidents in real servers, and judges what perfctl explain says about their recordings.
docs/performance.md has the method."""
