"""The central side of a fleet: signing, rolling out, and reading what gateways report."""
