"""Figures from episodes that have been played. Nothing here runs or draws anything."""
