"""Experiments that measure agreement with list labels: for the network, other ways to train it, and baselines."""
