"""Channels over time: windows on a grid, dead gauges, and the preprocessing of MCRNet."""
