"""Declarative experiments on Hydra and Lightning."""
