"""Rod pump cards: cleaning, drawing, shape features and the downhole pump card."""
