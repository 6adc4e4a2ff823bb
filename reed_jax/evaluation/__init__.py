"""The errors, ranks and bound terms of a trained model."""
