"""Measurements that are too slow or too noisy for tests. docs/speed.md and docs/accuracy.md have their results."""
