# The paths above are where things were at the export. Each counts only if it is on this machine too.
# Nothing here needs PATH or HOME, and nothing prints: `ended` must be the last of the output.
folder="${0%"${0##*/}"}.."

[ -x "$program" ] || program="$folder/../chatdock"
[ -f "$program" ] || program=chatdock
program="${CHATDOCK_BIN:-$program}"
if ! command -v "$program" >/dev/null; then
    echo "error: chatdock was not found; put it beside the skills' folders, or set CHATDOCK_BIN to its path" >&2
    exit 2
fi

if [ -z "${CHATDOCK_HOME:-}" ]; then
    if [ -w "$home" ]; then
        export CHATDOCK_HOME="$home"
    elif [ ! -w "${HOME:-}" ]; then
        export CHATDOCK_HOME="$folder/.chatdock"
    fi
fi
if [ -z "${CHATDOCK_CONFIG:-}" ] && [ -f "$config" ]; then
    export CHATDOCK_CONFIG="$config"
fi

# A model writes the arguments. After `--` and the name, none of them is a flag of the host.
exec "$program" run -- "$name" "$@"
