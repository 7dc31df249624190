"""Recording a function's kernels once, so that each later call launches them all at once."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    arguments: list[Tensor]
    result: Tensor


class Graphed:
    """A function with a CUDA graph for each shape of its arguments. On a CPU it is simply called.

    A replay runs none of the function's Python. So any other tensor that it uses must be changed only in place.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._stream: torch.cuda.Stream | None = None

    def __call__(self, *arguments: Tensor) -> Tensor:
        if arguments[0].is_cpu:
            return self.function(*arguments)
        shapes = tuple(argument.shape for argument in arguments)
        if (recording := self._recordings.get(shapes)) is None:
            with torch.cuda.device(arguments[0].device):
                result, self._recordings[shapes] = self._run_and_record([argument.clone() for argument in arguments])
            return result
        for recorded, argument in zip(recording.arguments, arguments, strict=True):
            recorded.copy_(argument)
        recording.graph.replay()
        return recording.result.clone()  # the graphs share memory, so the next replay of any may overwrite it

    def _run_and_record(self, arguments: list[Tensor]) -> tuple[Tensor, _Recording]:
        """Recording runs no kernel. The run before it also lets cuBLAS and cuDNN set themselves up for the stream."""
        self._stream = self._stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = self.function(*arguments)
        graph, pool = torch.cuda.CUDAGraph(), next((each.graph.pool() for each in self._recordings.values()), None)
        with torch.cuda.graph(graph, pool, self._stream):  # waits for the device first
            recording = _Recording(graph, arguments, self.function(*arguments))
        return result, recording
