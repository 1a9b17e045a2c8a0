"""Sparkplug B 3.0: the payload codec, a listener for input and an edge node for output."""
