"""Piston pump faults from casing vibration: the simulator and the models."""
