"""Electric submersible pumps: a fault class from one row of numbers."""
