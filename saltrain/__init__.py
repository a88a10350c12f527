"""Train and evaluate models of where people look in images."""
