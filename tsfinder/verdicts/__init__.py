"""From scores and labels to verdicts: the thresholds, the decision, and its reasons."""
