"""The sparse operations that the models are written in."""
