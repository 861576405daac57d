"""Spreads runs over this machine's cores or a cluster. It knows nothing of control."""
