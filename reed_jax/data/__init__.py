"""Triples on the host: sources, negatives, splits and named data sets."""
