"""Rod pump cards: the simulator and the models."""
