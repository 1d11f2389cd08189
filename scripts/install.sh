# Installs what tests need, when it is missing: from Debian's packages, or from conda-forge. Source this file.

CHATDOCK_TOOLS="${CHATDOCK_TOOLS:-$PWD/target/tools}"
PATH="$PATH:/usr/sbin"

has() {
    command -v "$1" >/dev/null
}

# from_apt PACKAGE...: as root, or with a sudo that asks for no password.
from_apt() {
    has apt-get || return 1
    as_root=""
    [ "$(id -u)" = 0 ] || as_root="sudo -n"
    echo "installing $*" >&2
    $as_root apt-get update -qq &&
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# from_conda FOLDER PACKAGE...: into that folder of the tools, whose programs then come last on the path.
from_conda() {
    prefix="$CHATDOCK_TOOLS/$1"
    shift
    if [ ! -d "$prefix/bin" ]; then
        has micromamba || return 1
        echo "installing $* into $prefix" >&2
        micromamba create -y -q -p "$prefix" -c conda-forge "$@" || return 1
    fi
    PATH="$PATH:$prefix/bin"
}

# The core packages hold the programs alone, and start no service. conda-forge has MySQL in MariaDB's place.
install_mariadb() {
    has mariadbd || has mysqld || from_apt mariadb-server-core mariadb-client-core || from_conda mysql mysql-server=8
}

install_postgres() {
    has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || from_apt postgresql || from_conda postgres postgresql
}

# conda-forge has no PgBouncer.
install_pgbouncer() {
    has pgbouncer || from_apt pgbouncer
}

# An S3 store in one program.
install_seaweedfs() {
    from_conda seaweedfs seaweedfs=4.18
}

install_cargo_deny() {
    has cargo-deny || from_conda cargo-deny cargo-deny ||
        { cargo install --locked --debug --root "$CHATDOCK_TOOLS" cargo-deny && PATH="$PATH:$CHATDOCK_TOOLS/bin"; }
}

# The linters, and the real clients and validators. The copy of the list marks an installation that ended well.
install_python_tools() {
    venv="$CHATDOCK_TOOLS/python"
    cmp -s scripts/requirements.txt "$venv/requirements.txt" && return
    echo "installing scripts/requirements.txt into $venv" >&2
    { python3 -m venv "$venv" || { from_apt python3-venv && python3 -m venv "$venv"; }; } &&
        "$venv/bin/pip" install -q --disable-pip-version-check -r scripts/requirements.txt &&
        cp scripts/requirements.txt "$venv/"
}

# Only the suite's pre-releases know MCP 2026-07-28. It runs on Node.js 26, which is newer than Debian's.
install_mcp_conformance() {
    version=0.2.0-alpha.12
    suite="$CHATDOCK_TOOLS/conformance"
    [ -f "$suite/$version" ] && [ -x "$suite/node" ] && return
    node=$(command -v node) && "$node" -e 'process.exit(+(parseInt(process.versions.node) < 26))' ||
        { from_conda node nodejs=26 && node="$CHATDOCK_TOOLS/node/bin/node"; } || return 1
    echo "installing the MCP conformance suite into $suite" >&2
    PATH="${node%/*}:$PATH" npm install --silent --ignore-scripts --prefix "$suite" "@modelcontextprotocol/conformance@$version" &&
        ln -sf "$node" "$suite/node" && touch "$suite/$version"
}

# The toolchains of the Python and JavaScript examples, which then come first on the path.
install_componentize() {
    python="$CHATDOCK_TOOLS/componentize-py-0.26.0"
    javascript="$CHATDOCK_TOOLS/componentize-qjs-0.5.0"
    PATH="$python/bin:$javascript/node_modules/.bin:$PATH"
    [ -x "$python/bin/componentize-py" ] ||
        { python3 -m venv "$python" && "$python/bin/pip" install -q "componentize-py==${python##*-}"; } || return 1
    [ -x "$javascript/node_modules/.bin/componentize-qjs" ] ||
        npm install --silent --no-audit --no-fund --prefix "$javascript" "componentize-qjs@${javascript##*-}"
}

# The benchmarks' peers, with ffmpeg, which makes a video, and GNU time, which measures memory.
install_peers() {
    has ffmpeg || from_apt ffmpeg || from_conda ffmpeg ffmpeg || return 1
    [ -x /usr/bin/time ] || from_apt time || return 1
    PATH="$CHATDOCK_TOOLS/bin:$PATH"
    [ -x "$CHATDOCK_TOOLS/bin/wasmtime" ] ||
        cargo install --locked --root "$CHATDOCK_TOOLS" wasmtime-cli@52.0.1 --no-default-features \
            --features serve,run,cranelift,pooling-allocator,parallel-compilation,component-model-async || return 1
    export PEER_PYTHON="$CHATDOCK_TOOLS/peers/bin/python"
    "$PEER_PYTHON" -c 'import PIL, docx, openpyxl, pymysql' 2>/dev/null ||
        { python3 -m venv "$CHATDOCK_TOOLS/peers" && "$PEER_PYTHON" -m pip install -q openpyxl pillow pymysql python-docx; }
}
