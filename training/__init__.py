"""Reading files, simulators, models, validation: everything that learns."""
