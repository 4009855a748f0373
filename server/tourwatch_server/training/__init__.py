"""Fits the two networks of the hybrid on generated sequences and labelled footage. No service imports it."""
