from saltrain.cli.main import script

script()
