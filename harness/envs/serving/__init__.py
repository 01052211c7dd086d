"""`harness serve-env`: a Gymnasium environment, offered over dm_env_rpc."""
