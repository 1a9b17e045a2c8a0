"""Signed releases that travel in pieces over MQTT. No I/O and no clock."""
