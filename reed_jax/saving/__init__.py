"""Saved models and checkpoints. docs/reference.md describes the formats."""
