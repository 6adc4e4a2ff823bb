"""The engine of `reed audit`, `reed sample` and `reed certify`."""
