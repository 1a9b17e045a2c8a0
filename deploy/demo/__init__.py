"""`liftwatch demo`: the whole path on simulated wells, on this machine alone."""
