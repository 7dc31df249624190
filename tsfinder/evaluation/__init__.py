"""Experiments on list labels: how well the network agrees with them, beside other ways to train it or do without."""
