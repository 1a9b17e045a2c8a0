"""The daemon. `core` decides, `store` owns SQLite, `link` owns paho and `daemon` joins them."""
