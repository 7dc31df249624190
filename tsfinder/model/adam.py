"""PyTorch's fused Adam without its Optimizer class, whose first use imports the compiler for three seconds."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        self._parameters, self._rate = list(parameters), learning_rate
        self._means, self._squares = ([torch.zeros_like(own) for own in self._parameters] for _ in range(2))
        self._steps = [own.new_zeros(()) for own in self._parameters]

    def descend(self, loss: Tensor) -> None:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adam(
                *(self._parameters, gradients, self._means, self._squares, [], self._steps),
                fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=self._rate,
                weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip
