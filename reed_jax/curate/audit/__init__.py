"""The records of an audit: its draw, the evidence that it rests on, and its result."""
