# shellcheck shell=bash
# Source this file to get a python3 of the version in .python-version, with the recipe's packages, and the snrplda
# command. Unless python3 is such a one already, it comes from .venv, which is created or replaced as needed.

SNRPLDA_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)
SNRPLDA_PYTHON_VERSION=$(tr -d '[:space:]' <"$SNRPLDA_ROOT/.python-version")
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

# usage: has_python_version INTERPRETER
has_python_version() { [[ $("$1" --version 2>&1) == "Python $SNRPLDA_PYTHON_VERSION".* ]]; }

# Runs uv, from a temporary installation if there is none on PATH.
run_uv() (
  if ! command -v uv >/dev/null; then
    uv_directory=$(mktemp -d)
    trap 'rm -rf "$uv_directory"' EXIT
    python3 -m pip install --quiet --target "$uv_directory" uv || return
    PATH=$uv_directory/bin:$PATH
  fi
  uv "$@"
)

# Creates .venv from an installed interpreter of the pinned version, or from one that uv downloads, or else from a
# newer python3.
create_venv() (
  venv=$SNRPLDA_ROOT/.venv version=$SNRPLDA_PYTHON_VERSION
  cd / || return # pyenv's python3 fails beside a .python-version that names a version which pyenv lacks
  echo "Creating $venv with Python $version" >&2
  rm -rf "$venv" # of a symbolic link, only the link
  PYENV_VERSION=$version "python$version" -m venv "$venv" >/dev/null 2>&1 && return
  run_uv venv --quiet --clear --seed --no-project --python "$version" "$venv" && return
  if python3 -c "import sys; sys.exit(sys.version_info < (${version/./,}))"; then
    echo "Python $version is unavailable, so $venv gets $(python3 --version). To change that, install $version and remove $venv." >&2
    python3 -m venv --clear "$venv"
  else
    echo "snrplda needs Python $version; install it, or install uv, which downloads it." >&2
    return 1
  fi
)

# usage: update_venv REQUIREMENTS_FILE
# A record in .venv of the version and the requirements lets later calls skip pip.
update_venv() (
  venv=$SNRPLDA_ROOT/.venv
  record=$venv/snrplda-$(cat "$SNRPLDA_ROOT/.python-version" "$1" | cksum | tr ' ' -)
  exec 9<"$SNRPLDA_ROOT/path.sh"
  flock 9 2>/dev/null || true # against a second run that starts at the same time
  [[ -x $venv/bin/python3 && -e $record ]] && return
  if [[ $1 == "$SNRPLDA_ROOT/requirements.txt" ]] && ! has_python_version "$venv/bin/python3"; then
    create_venv || return
  fi
  echo "Installing the packages of $1 into $venv" >&2
  "$venv/bin/python3" -m pip --version >/dev/null 2>&1 || "$venv/bin/python3" -m ensurepip >/dev/null
  "$venv/bin/python3" -m pip install --quiet --requirement "$1" >&2 || return
  touch "$record" 2>/dev/null || true # .venv may be a link to a read-only environment
)

# usage: ensure_packages REQUIREMENTS_FILE
ensure_packages() {
  local venv=$SNRPLDA_ROOT/.venv
  if [[ ! -e $venv ]] && has_python_version python3 &&
    python3 -m pip install --dry-run --no-index --requirement "$1" >/dev/null 2>&1; then
    return
  fi
  update_venv "$SNRPLDA_ROOT/requirements.txt" && update_venv "$1" || return
  [[ $PATH == "$venv/bin:"* ]] || export PATH=$venv/bin:$PATH
}

# The command that pip would install.
snrplda() { PYTHONPATH=$SNRPLDA_ROOT/steps python3 -P -m snrplda "$@"; }

ensure_packages "$SNRPLDA_ROOT/requirements.txt"
