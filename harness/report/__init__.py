"""What the harness shows: tables, and progress while it works."""
