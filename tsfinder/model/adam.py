"""PyTorch's fused Adam without its Optimizer class, whose first use spends three seconds importing the compiler."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float | Tensor) -> None:
        self._parameters, self._rate = list(parameters), learning_rate
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [parameter.new_zeros(()) for parameter in self._parameters]

    def reset(self) -> None:
        torch._foreach_zero_([*self._means, *self._squares, *self._steps])

    def descend(self, loss: Tensor) -> None:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adam(
                *(self._parameters, gradients, self._means, self._squares, [], self._steps),
                fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=self._rate,
                weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip
