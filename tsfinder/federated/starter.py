"""Training starter weights: one model for sites that it has never seen."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np

from tsfinder.config import Settings
from tsfinder.federated.client import Assess, Tested
from tsfinder.federated.dataset import Dataset, Split
from tsfinder.model.inputs import Inputs
from tsfinder.model.stored import Weights

log = logging.getLogger(__name__)

FOLDS = 3

_EPOCH = datetime.fromtimestamp(0, UTC)


def pooled_weights(sites: Mapping[str, Dataset], settings: Settings) -> Weights:
    """Trained on all their sessions. Every step mixes the sites, which weigh the same."""
    import torch

    from tsfinder.model.fitting import Learner, initial_weights

    torch.set_num_threads(1)  # more threads are slower on so small a network, and would change the weights
    log.info("Training on %s", ", ".join(sites))
    federated, datasets = settings.federated, list(sites.values())
    learner = Learner(settings.model, Inputs.joined([data.inputs for data in datasets]), "cpu", forging=True)
    learner.load(initial_weights(settings.model, federated.seed))
    is_crawler = np.concatenate([data.is_crawler for data in datasets])
    weights = np.concatenate([data.weights(np.arange(len(data.kind))) / len(data.kind) for data in datasets])
    random = np.random.default_rng(federated.seed)
    shape = federated.local_epochs, federated.epoch_sessions * len(sites)
    for number in range(federated.rounds):
        epochs = list(random.choice(len(weights), shape, p=weights / weights.sum()))
        rate = federated.learning_rate * federated.learning_rate_decay**number
        learner.fit(epochs, is_crawler, federated.batch_size, rate, federated.seed + number)
    return learner.weights


def tested_as_strangers(sites: Mapping[str, Dataset], settings: Settings) -> dict[str, Tested]:
    """Each site's sessions under weights that were trained without that site."""
    tested: dict[str, Tested] = {}
    for fold in filter(None, (list(sites)[number::FOLDS] for number in range(FOLDS))):
        weights = pooled_weights({name: data for name, data in sites.items() if name not in fold}, settings)
        task = Assess(settings.model, weights, _EPOCH, "cpu")
        tested |= {name: task.run(sites[name], Split(_EPOCH, _EPOCH), None) for name in fold}
    return tested
