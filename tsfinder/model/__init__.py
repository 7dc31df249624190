"""The network, its inputs, and what it is stored and judged as. Only network.py and fitting.py import torch."""
