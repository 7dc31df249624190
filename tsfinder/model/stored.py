"""A model version, and its file. Weights are safetensors and the rest is JSON: nothing is pickled."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tsfinder import config
from tsfinder.columns import Floats
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.model.widths import widened
from tsfinder.schemas import FORMAT_VERSION

Weights = dict[str, Floats]
"""A network's parameters and batch-norm statistics, by name."""

BUILTIN_STARTER = Path(__file__).with_name("starter.safetensors")

_GLOBAL, _SITE = "global", "site/"


class Thresholds(BaseModel):
    """Scores between the two are uncertain."""

    human: float = 0.2
    crawler: float = 0.8


class Card(BaseModel):
    network: config.Model
    feature_hash: str
    thresholds: Thresholds = Thresholds()
    """The federation's thresholds, used by any site that is not in `site_thresholds`."""
    budget: float | None = None
    """The false-positive budget that the thresholds were set for."""
    site_thresholds: dict[str, Thresholds] = {}
    seen_until: dict[str, datetime]
    """By site: no session that starts later was used for training or for early stopping."""

    def thresholds_for(self, site: str) -> Thresholds:
        return self.site_thresholds.get(site, self.thresholds)


@dataclass(frozen=True)
class Model:
    """Everything that is promoted and rolled back together."""

    card: Card
    shared: Weights
    """The global weights."""
    personal: dict[str, Weights]
    """By site."""

    def weights_for(self, site: str) -> Weights:
        return self.personal.get(site, self.shared)

    def save(self, file: Path) -> None:
        save_model(file, self.shared, self.personal, self.card.model_dump_json())

    @classmethod
    def load(cls, file: Path) -> Self:
        shared, personal, card = load_model(file)
        return cls(Card.model_validate_json(card), shared, personal)


def save_model(file: Path, shared: Weights, personal: Mapping[str, Weights], record: str) -> None:
    save_weights(file, {_GLOBAL: shared} | {_SITE + site: weights for site, weights in personal.items()}, record)


def load_model(file: Path) -> tuple[Weights, dict[str, Weights], str]:
    groups, record = load_weights(file)
    shared = groups.pop(_GLOBAL)
    return shared, {name.removeprefix(_SITE): weights for name, weights in groups.items()}, record


def save_weights(file: Path, groups: Mapping[str, Weights], record: str) -> None:
    tensors = {f"{group}/{name}": value for group, weights in groups.items() for name, value in weights.items()}
    with replacing(file) as draft:
        draft.write_bytes(save(tensors, {"format_version": str(FORMAT_VERSION), "record": record}))


def load_weights(file: Path) -> tuple[dict[str, Weights], str]:
    groups: dict[str, Weights] = {}
    try:
        with safe_open(file, "np") as stored:
            metadata = stored.metadata() or {}
            for key in stored.keys():  # noqa: SIM118
                group, _, name = key.rpartition("/")
                groups.setdefault(group, {})[name] = stored.get_tensor(key)
    except SafetensorError as error:
        raise UserError(f"{file} is damaged: {error}.") from None
    if "format_version" not in metadata:
        raise UserError(f"{file} was not written by TS-Finder.")
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise UserError(f"{file} was written by a newer TS-Finder. Upgrade this one.")
    return {name: widened(weights) for name, weights in groups.items()}, metadata["record"]
