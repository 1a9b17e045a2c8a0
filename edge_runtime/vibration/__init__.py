"""Piston pump faults from casing vibration: waveform checks, resampling and features."""
