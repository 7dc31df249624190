"""The network, its inputs, its file and its metrics. Only `fitting` and the modules that it uses import torch."""
