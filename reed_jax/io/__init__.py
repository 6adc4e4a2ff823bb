"""From bytes to a table of triples and back: formats, columns, folders and atomic writing."""
