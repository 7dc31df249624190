"""The stored request-type model, and asking it what comes next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from tsfinder.errors import UserError
from tsfinder.logs.targets import read_url
from tsfinder.model.stored import Weights, load_model, save_model
from tsfinder.prefetch.elman import probabilities
from tsfinder.prefetch.samples import WINDOW, windows_of
from tsfinder.resources import TYPES, type_of


class _Record(BaseModel):
    extensions: dict[str, str]


@dataclass(frozen=True)
class TypeModel:
    extensions: dict[str, str]
    """The type of each file extension, as it was set during training."""
    shared: Weights
    personal: dict[str, Weights]

    def weights_for(self, site: str) -> Weights:
        return self.personal.get(site, self.shared)

    def next_type(self, urls: Sequence[str], site: str) -> dict[str, float]:
        """From a session's URLs so far, the oldest first. The likeliest type comes first."""
        if isinstance(urls, str) or not len(urls):
            raise UserError("Give a list of the URLs that the robot has asked for, with at least one.")
        types = np.array([TYPES.index(type_of(read_url(url)[1], self.extensions)) for url in urls])
        windows = windows_of(types, np.arange(len(types)) == 0)[1][min(WINDOW, len(types)) - 1 :]
        chances = probabilities(self.weights_for(site), windows, np.arange(len(windows)) == 0)[-1]
        return {TYPES[index]: float(chances[index]) for index in np.argsort(-chances)}

    def save(self, file: Path) -> None:
        save_model(file, self.shared, self.personal, _Record(extensions=self.extensions).model_dump_json())

    @classmethod
    def load(cls, file: Path) -> Self:
        shared, personal, record = load_model(file)
        return cls(_Record.model_validate_json(record).extensions, shared, personal)


class Resource(BaseModel):
    """A URL that robots often fetch."""

    url: str
    type: str
    share: float
    """Its share of robots' requests for that type."""
    last_seen: date


@dataclass(frozen=True)
class Prediction:
    types: dict[str, float]
    """The probability of each type, the likeliest first."""
    resources: dict[str, float]
    """The likeliest URLs, each with its type's probability times its share of robots' requests for that type."""


class Predictor:
    """Holds the model in memory, and needs neither Spark nor torch."""

    def __init__(self, model: TypeModel, resources: Mapping[str, Sequence[Resource]], site: str) -> None:
        self._model, self._resources, self._site = model, resources.get(site, ()), site

    def predict(self, urls: Sequence[str], top: int = 5) -> Prediction:
        """`urls` are a robot's requests in this session, the oldest first. Nine or more are best."""
        types = self._model.next_type(urls, self._site)
        chances = {resource.url: types[resource.type] * resource.share for resource in self._resources}
        return Prediction(types, dict(sorted(chances.items(), key=lambda pair: -pair[1])[:top]))
