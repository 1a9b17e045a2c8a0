"""Channels over time: planning windows, MCRNet, and simulated progressive cavity pumps."""
