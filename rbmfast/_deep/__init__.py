"""Stacks of RBMs, and the networks that grow from them."""
