#!/usr/bin/env bash
# Runs the tests and the static checks in an environment of its own. Arguments go to pytest.
# With SALTRAIN_DATA set, the tests on real data run too. With chromium on PATH, so do those in a browser.
set -euo pipefail
[ -z "${SALTRAIN_DATA:-}" ] || SALTRAIN_DATA=$(cd "$SALTRAIN_DATA" && pwd)
source "$(dirname "$0")/environment.sh" dev

OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
ruff check .
ruff format --check .
mypy
lint-imports
