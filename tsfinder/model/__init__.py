"""The network, its inputs, and what it is stored and judged as. Only fitting and what it uses import torch."""
