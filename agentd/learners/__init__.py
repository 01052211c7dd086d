"""Learners: networks, replay and updates, with the target rule plugged in."""
