"""From a `Config` to a `Model`: batches, losses, the compiled loop and the run around it."""
