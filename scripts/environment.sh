# Sourced by the other scripts. Makes .venv in the checkout, installs saltrain there with the extras
# in $1 unless that is already done, and activates it. $PYTHON chooses the interpreter.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
python=${PYTHON:-$(command -v python3 || command -v python)}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "saltrain needs Python 3.11 or later. Set PYTHON to one.")'
[ -x .venv/bin/pip ] || "$python" -m venv .venv
source .venv/bin/activate
installed=".venv/installed-${1:-plain}"
if ! cmp -s pyproject.toml "$installed"; then
  echo "Installing saltrain into .venv. The first time takes a few minutes, most of them for torch."
  python -m pip install --quiet --editable ".${1:+[$1]}"
  cp pyproject.toml "$installed"
fi
