"""Reading a controller's log as episodes. `reading.read` is the way in."""
