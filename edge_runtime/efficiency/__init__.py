"""Efficiency of a rod pump system, from numbers, categories and curves."""
