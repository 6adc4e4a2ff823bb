"""What a graph says about a triple, as numbers: counts, rules and neighbours. No model is here."""
