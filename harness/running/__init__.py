"""Playing, training and scoring one agent, and the files that a run keeps."""
