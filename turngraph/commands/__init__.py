"""One module per command, each with a `main(arguments)`, imported only when it is run."""
