"""Federated rounds. Nothing here knows where a client runs."""
