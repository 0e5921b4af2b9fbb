"""Networks, one module each: its config, `nn.Module`, search space and parameter groups. See `registry`."""
