"""Agents on disk: numbered versions, their file formats, and migrations from older ones."""
