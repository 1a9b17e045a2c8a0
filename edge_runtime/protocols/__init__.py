"""What devices send, turned into rows, and results turned into Sparkplug. No I/O, no clock."""
