"""The small parts that controllers are made of."""
