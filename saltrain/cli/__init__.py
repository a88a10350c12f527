"""The `saltrain` command: argument parsing and printing only."""
