"""From what a user types to a checked Gymnasium environment. A daemon never makes one."""
