"""Networks as torch modules, what goes into them and what comes out. `fast` speeds up the shapes that it knows."""
