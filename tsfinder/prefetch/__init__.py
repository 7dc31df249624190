"""Predicting the type of a robot's next request, and what that is worth to a cache. Only `training` imports torch."""
