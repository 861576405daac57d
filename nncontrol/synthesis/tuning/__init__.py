"""Finds the best PID for a plant, under a limit on peak sensitivity and one on noise in the command."""
