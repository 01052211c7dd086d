"""Tiny tasks whose optimal values are known exactly, on which every family's default recipe must find them."""
