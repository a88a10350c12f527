import sys

from saltrain.cli.main import main

sys.exit(main())
