"""The gRPC daemon around a registry of agents."""
