"""Models on the `features` tensor, which serve every classification task."""
