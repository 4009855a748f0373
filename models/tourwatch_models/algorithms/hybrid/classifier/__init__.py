"""The learned stages: one network scores cells to propose components, and another classifies the components.

The weights are in weights.npz, which ``python -m tourwatch_server.training`` writes.
"""
