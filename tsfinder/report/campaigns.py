"""Campaigns, in plain words."""

from datetime import date

from tsfinder.report.overview import Campaign
from tsfinder.text import counted


def describe_campaign(campaign: Campaign) -> str:
    days = campaign.daily_sessions
    return (
        f"{counted(campaign.addresses, 'address')} with {counted(len(campaign.agents), 'agent')} made "
        f"{counted(campaign.requests, 'request')} in {counted(days.total(), 'session')} {span(min(days), max(days))}"
    )


def span(first: date, last: date) -> str:
    return f"on {first}" if first == last else f"from {first} to {last}"
