"""The judge: what is known about a triple, weighed by labels into its log odds of being true."""
