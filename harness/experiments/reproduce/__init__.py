"""The paper's tabular experiments, run again."""
