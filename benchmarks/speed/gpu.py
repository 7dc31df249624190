"""Whole trainings on a GPU beside the same on one CPU thread. It imports neither Spark nor MLflow."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.speed.packed import PackedSites
from tsfinder.config import Settings
from tsfinder.config_loading import load_settings
from tsfinder.federated.client import Answer, Failure, Task, detector_step
from tsfinder.federated.dataset import Client, Dataset
from tsfinder.federated.privacy import distance
from tsfinder.federated.rounds import run_rounds
from tsfinder.federated.state import Snapshot, State, TrainingProgress
from tsfinder.model import fitting
from tsfinder.model.cuda_graphs import Graphed
from tsfinder.model.fitting import device_for, initial_weights, scores
from tsfinder.model.stored import Weights

_SEEDS, _SHORT_ROUNDS = 5, 4


@dataclass(frozen=True)
class _InTurn:
    """Clients one after another. Each task unpacks its data and sends it to the device, as a Spark task does."""

    sites: PackedSites

    def run(self, tasks: Mapping[Client, Task[Answer]]) -> dict[Client, Answer | Failure]:
        return {
            client: task.run(Dataset.from_bytes(self.sites.datasets[client.site]), self.sites.splits[client.site], None)
            for client, task in tasks.items()
        }


@dataclass(frozen=True)
class _Training:
    rounds: int
    seconds: float
    """Of whole rounds: drawing, transfers, training, validation and averaging."""
    sessions: int
    loss: float
    """The mean of the clients' validation losses in the round that is kept."""
    weights: Weights


def gpu(scratch: Path, file: Path, gpu_settings: Path | None = None) -> None:
    """The CPU has the default settings, and the GPU those in the file `gpu_settings`."""
    torch.set_num_threads(1)
    sites, settings = PackedSites.load(file), load_settings(gpu_settings)
    if (device := device_for(settings.training.device, None)) == "cpu":
        print("There is no usable GPU to compare with.")
        _measure("One CPU thread", sites, Settings())
        return
    on_gpu = _measure(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}", sites, settings)
    print(f"    at most {torch.cuda.max_memory_reserved(device) / 2**30:.1f} GiB of tensors on the card")
    _compare_results(sites, settings, device)
    short = settings.changed(federated={"rounds": _SHORT_ROUNDS})
    with patch.object(Graphed, "__call__", lambda graphed, *arguments: graphed.function(*arguments)):
        _measure("Without CUDA graphs", sites, short, seeds=1)
    with patch.object(fitting, "GpuLearner", fitting.Learner):
        _measure("Packed steps, without CUDA graphs", sites, short, seeds=1)
    on_cpu = _measure("One CPU thread", sites, Settings().changed(training={"device": "cpu"}))
    print(f"sessions a second, over one CPU thread: {on_gpu / on_cpu:.2f}")


def _measure(title: str, sites: PackedSites, settings: Settings, seeds: int = _SEEDS) -> float:
    """Prints the means over the seeds, and returns the sessions a second."""
    first = _train(sites, settings.changed(federated={"rounds": 1}))  # loads libraries and records graphs
    runs = [_train(sites, settings.changed(federated={"seed": seed})) for seed in range(seeds)]
    rounds, seconds = sum(run.rounds for run in runs), sum(run.seconds for run in runs)
    sessions, losses = sum(run.sessions for run in runs), [run.loss for run in runs]
    print(
        f"  {title}: {sessions / seconds:,.0f} sessions a second, after a first round of {first.seconds:.1f} s\n"
        f"    a round: {sessions / rounds:,.0f} sessions in {seconds / rounds:.3f} s\n"
        f"    a training: {rounds / len(runs):.1f} rounds in {seconds / len(runs):.1f} s\n"
        f"    validation loss {fmean(losses):.4f}, by seed {' '.join(f'{loss:.4f}' for loss in losses)}",
        flush=True,
    )
    return sessions / seconds


def _compare_results(sites: PackedSites, settings: Settings, device: str) -> None:
    """Whether a seed repeats on the GPU, and how closely the two devices score every session with the same weights."""
    weights, again = (_train(sites, settings).weights for _ in range(2))
    print(f"    two trainings with one seed: weights {distance(weights, again):.3g} apart")
    every_site = [Dataset.from_bytes(content).inputs for content in sites.datasets.values()]
    on_gpu, on_cpu = (
        np.concatenate([scores(settings.model, weights, inputs, each) for inputs in every_site])
        for each in (device, "cpu")
    )
    print(f"    {len(on_cpu):,} scores differ from the CPU's by at most {abs(on_gpu - on_cpu).max():.2g}")


def _train(sites: PackedSites, settings: Settings) -> _Training:
    first = Snapshot(initial_weights(settings.model, settings.federated.seed))
    state, members = State(TrainingProgress(), first, first), [Client(site, None) for site in sites.splits]
    began, sessions = time.perf_counter(), 0
    for done in run_rounds(_InTurn(sites), members, detector_step(settings), settings, state):
        state, sessions = done.state, sessions + sum(update.trained for update in done.updates.values())
    seconds, loss = time.perf_counter() - began, state.progress.best_loss
    return _Training(state.progress.round, seconds, sessions, np.nan if loss is None else loss, state.best.shared)
