"""Five families of anomaly scorers, as parts on any `features` tensor. Start at `scorers`."""
