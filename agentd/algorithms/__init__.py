"""The table of algorithms: target rules, settings and recipes."""
