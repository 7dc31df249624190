"""Speed, as ratios between two things that are timed in one run."""
