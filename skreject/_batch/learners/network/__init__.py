"""The abstaining network: its inputs, forward pass, losses and training."""
