"""Training the efficiency estimators."""
