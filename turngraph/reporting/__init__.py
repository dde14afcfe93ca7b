"""Tables, significance tests and learning curves from finished run folders."""
