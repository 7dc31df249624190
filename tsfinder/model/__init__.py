"""The network, its inputs, and what it is stored and judged as. Only network, cpu_gru and fitting import torch."""
