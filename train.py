"""`python train.py ARGS` is `turngraph ARGS`."""

from turngraph.cli import main

if __name__ == "__main__":
    main()
