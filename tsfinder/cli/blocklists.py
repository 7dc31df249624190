"""What `tsfinder export` says about a block list."""

from collections import Counter
from typing import TYPE_CHECKING

from tsfinder.cli.printing import say
from tsfinder.labels.categories import HTTP_LIBRARY
from tsfinder.text import counted, shortened

if TYPE_CHECKING:
    from tsfinder.report.blocking import Listing


def print_effects(listing: "Listing") -> None:
    def by_verdict(requests: Counter[str]) -> str:
        return ", ".join(f"{requests[name]:,} {name}" for name in ("crawler", "uncertain", "human"))

    if reasons := Counter(listing.entries.values()):
        say(f"  Listed: {', '.join(f'{count:,} {why}' for why, count in reasons.most_common())}.")
    for name, count in listing.campaigns.most_common(10):
        say(f"    {counted(count, 'address')} for {shortened(name, 80)}")
    _print_crawlers(listing)
    if listing.spared:
        say(f"  Left off: {', '.join(f'{count:,} {why}' for why, count in sorted(listing.spared.items()))}.")
    say(f"  Past requests that it would have hit: {by_verdict(listing.hit)}.")
    if crawling := listing.last_day["crawler"]:
        share = listing.foreseen["crawler"] / crawling
        covered = f"{share:.1%} of the last day's {counted(crawling, 'crawler request')}"
        say(f"  Made a day earlier, it would have covered {covered}.")
        say(f"  That day's requests that it would have hit: {by_verdict(listing.foreseen)}.")
    else:
        say("  The last day had no crawling to try an earlier list on.")


def _print_crawlers(listing: "Listing") -> None:
    """Every declared crawler on the list, so that one that the site needs is noticed before the list is used."""
    from tsfinder.report.blocking import REASONS

    for (category, name), count in listing.crawlers.most_common():
        say(f"    {counted(count, 'address')} of {name} ({category})")
    for name, category in listing.entries.items():
        if category not in REASONS:  # robots.txt rules list names, not addresses
            say(f"    {name} ({category})")
    if any(category == HTTP_LIBRARY for category, _ in listing.crawlers):
        say("  Webhooks and apps use HTTP libraries too. Put the addresses of yours in verdicts.allow_networks.")
