"""Campaigns, in plain words."""

from typing import Any

from tsfinder.text import counted, shortened


def describe_campaign(row: dict[str, Any]) -> str:
    """From a row with `campaign`, `addresses`, `agents`, `sessions`, `start` and `end`."""
    first, last = row["start"].date(), row["end"].date()
    return (
        f"{row['addresses']:,} address{'' if row['addresses'] == 1 else 'es'} with {counted(row['agents'], 'agent')} "
        f"sent {shortened(row['campaign'], 70)} and loaded no assets, in {counted(row['sessions'], 'session')} "
        + (f"on {first}" if first == last else f"from {first} to {last}")
    )
