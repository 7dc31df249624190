"""What the network is told of a visit's groups."""

import numpy as np

from tsfinder.actors.memory import Keys, Memory
from tsfinder.actors.readers import Curve
from tsfinder.actors.visits import Visits, combined
from tsfinder.columns import Floats


def measure_features(visits: Visits, memory: Memory) -> dict[str, Floats]:
    """The network's labels come from agents, so its features are measured on a curve that knows no agent."""
    everyone = np.ones(len(visits), bool)
    curve = Curve(visits, memory, "anyone", everyone, follows_links=~everyone)
    reader = curve.first_guess()
    evenness, has_pages = curve.evenness(reader).clip(-8, 8), visits.distinct > 0
    curve.note(reader)
    features = {"evenness": np.where(has_pages, evenness, np.nan)}
    for name, ring in (("address", visits.address), ("network", visits.network), ("region", visits.region)):
        keys = Keys.of(ring)
        total = memory.with_today(f"{name} evenness", keys.distinct, keys.sums(evenness))
        count = memory.with_today(f"{name} visits", keys.distinct, keys.sums(has_pages))
        features[f"{name}_evenness"] = (total / np.sqrt(count.clip(1)) / 2)[keys.index]
    features = {name: 1 / (1 + np.exp(-value.clip(-8, 8))) for name, value in features.items()}
    features["usual_size"] = _usual_size(visits, memory)
    return {name: value.astype(np.float32) for name, value in features.items()}


def _usual_size(visits: Visits, memory: Memory) -> Floats:
    """The share of its first page's other readers who were sent about as many bytes. Many tools take no compression."""
    counted = visits.rendered & (visits.size > 0)
    paths, sizes = (
        Keys.of(visits.first_path),
        Keys.of(np.concatenate([combined(visits.first_path, visits.size + step) for step in (-1, 0, 1)])),
    )
    readers = memory.with_today("sized", paths.distinct, paths.sums(counted))[paths.index] - counted
    alike = memory.with_today("sizes", sizes.distinct, sizes.sums(np.tile(counted, 3)))
    alike = alike[sizes.index[len(visits) : 2 * len(visits)]] - counted
    return np.where((readers > 0) & (visits.size > 0), alike / readers.clip(1), np.nan)
