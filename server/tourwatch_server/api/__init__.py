"""The service's transports: gRPC, and HTTP for metrics, probes and the console."""
