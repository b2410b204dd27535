# shellcheck shell=sh disable=SC2154
# The daemon as a service. install.sh sources this, and sets `here`, `prefix` and `execgate`.

start_user_service() {
    "$execgate" daemon restart
}

remove_user_service() {
    "$execgate" daemon stop
    rm -rf "${XDG_STATE_HOME:-$HOME/.local/state}/execgate/shims"
}

start_system_service() {
    fail "--system is not available"
}

remove_system_service() {
    fail "--system is not available"
}
