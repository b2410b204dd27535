# shellcheck shell=sh disable=SC2154
# The daemon as a service. install.sh sources this, and sets `here`, `prefix` and `execgate`.

system_config=/etc/execgate
system_state=/var/lib/execgate
system_unit=/etc/systemd/system/execgate.service
approvers=execgate-approvers
user_unit=$HOME/.config/systemd/user/execgate.service
user_plist=$HOME/Library/LaunchAgents/execgate.plist

has_systemd() { [ -d /run/systemd/system ]; }

# Whether a service file can name the executable with no escapes.
has_plain_path() {
    case $execgate in *[\"\\\$%\&\<\>\|]*) return 1 ;; esac
}

# write_service TEMPLATE FILE
write_service() {
    mkdir -p "${2%/*}"
    sed "s|@EXECGATE@|$execgate|" "$here/packaging/$1" >"$2"
}

wait_for_daemon() {
    tries=300
    until "$execgate" status 2>/dev/null | grep -q '^daemon  *running'; do
        [ $((tries -= 1)) -gt 0 ] || fail "the daemon did not start; see $1"
        sleep 0.1
    done
}

# Prints the service manager that would run this very gate. One with another HOME, prefix or XDG
# folders is not the gate that the account's manager knows.
user_manager() {
    own_home=$(unset HOME && eval "printf %s ~$(id -un | tr -cd 'A-Za-z0-9._-')")
    [ "$HOME" = "$own_home" ] && [ "$prefix" = "$HOME/.local" ] && has_plain_path || return 0
    [ "${XDG_CONFIG_HOME:-$HOME/.config}" = "$HOME/.config" ] || return 0
    [ "${XDG_STATE_HOME:-$HOME/.local/state}" = "$HOME/.local/state" ] || return 0
    if systemctl --user show-environment >/dev/null 2>&1; then
        say systemd
    elif launchctl print "gui/$(id -u)" >/dev/null 2>&1; then
        say launchd
    fi
}

start_user_service() {
    [ ! -e "$system_config/system" ] ||
        fail "this host has a system install, which every account uses; upgrade it with --system"
    "$execgate" daemon stop 2>"$scratch/said" || fail "$(cat "$scratch/said")"
    case $(user_manager) in
        systemd)
            write_service execgate-user.service "$user_unit"
            systemctl --user daemon-reload
            systemctl --user --quiet enable execgate.service
            systemctl --user restart execgate.service
            wait_for_daemon "journalctl --user -u execgate"
            say "The daemon runs as the systemd user service execgate."
            ;;
        launchd)
            write_service execgate.plist "$user_plist"
            launchctl bootout "gui/$(id -u)/execgate" 2>/dev/null || true
            launchctl bootstrap "gui/$(id -u)" "$user_plist"
            wait_for_daemon "what 'execgate daemon run' says"
            say "The daemon runs as the launchd agent execgate."
            ;;
        *)
            "$execgate" daemon start
            say "No service manager runs this gate. 'execgate run', 'env' and the hooks start the daemon."
            ;;
    esac
}

remove_user_service() {
    undo_setup "$execgate"
    case $(user_manager) in
        systemd)
            [ ! -e "$user_unit" ] || systemctl --user --quiet disable --now execgate.service
            rm -f "$user_unit"
            ;;
        launchd)
            launchctl bootout "gui/$(id -u)/execgate" 2>/dev/null || true
            rm -f "$user_plist"
            ;;
    esac
    [ -e "$system_config/system" ] || "$execgate" daemon stop
    rm -rf "${XDG_STATE_HOME:-$HOME/.local/state}/execgate/shims"
}

# A hook whose program is gone would block every command of its agent.
undo_setup() {
    for agent in claude codex gemini mini openclaw opencode; do
        "$1" setup "$agent" --undo --dry-run 2>/dev/null | grep -qF "$prefix/bin/" || continue
        if "$1" setup "$agent" --undo --yes >/dev/null; then
            say "Took execgate out of the settings of $agent."
        else
            say "Remove execgate's hook from the settings of $agent by hand."
        fi
    done
}

# Whoever can replace the executables owns the gate.
require_roots_prefix() {
    folder=$(cd "$prefix/bin" && pwd -P)
    while [ -n "$folder" ]; do
        [ -z "$(find "$folder" -prune \( ! -user root -o -perm -002 -o ! -perm -001 \))" ] ||
            fail "$folder must be root's, open to every account and writable by none; choose another --prefix"
        folder=${folder%/*}
    done
}

create_accounts() {
    command -v useradd >/dev/null || fail "useradd is missing; install the shadow or passwd package"
    getent group "$approvers" >/dev/null || groupadd --system "$approvers"
    getent group execgate >/dev/null || groupadd --system execgate
    getent passwd execgate >/dev/null || useradd --system --gid execgate --no-create-home \
        --home-dir "$system_state" --shell /usr/sbin/nologin execgate
}

# Every account reads the policy and reaches the socket. New files of the daemon's, such as the
# log, take the approvers' group from their folder.
create_folders() {
    install -d -o root -g root -m 755 "$system_config"
    install -d -o execgate -g "$approvers" -m 2751 "$system_state"
    [ -e "$system_config/config.toml" ] || : >"$system_config/config.toml"
    say "While this file exists, every account uses the gate in $system_state." >"$system_config/system"
}

start_system_service() {
    [ "$(uname -s)" = Linux ] || fail "--system needs Linux"
    has_plain_path || fail "a unit file cannot name $execgate; choose another --prefix"
    PATH=$PATH:/usr/sbin:/sbin
    require_roots_prefix
    create_accounts
    create_folders
    if has_systemd; then
        write_service execgate.service "$system_unit"
        systemctl daemon-reload
        systemctl --quiet enable execgate.service
        systemctl restart execgate.service
        wait_for_daemon "journalctl -u execgate"
        say "The daemon runs as the systemd service execgate."
    else
        "$execgate" daemon restart
        say "There is no systemd here, so nothing starts the daemon after a reboot.
Have root run '$execgate daemon start' at boot, or 'daemon run' under a supervisor."
    fi
    say "The policy is $system_config/config.toml. To let a person answer requests:
  usermod -aG $approvers NAME"
}

# The accounts stay, since the log and the tokens are theirs.
remove_system_service() {
    if has_systemd && [ -e "$system_unit" ]; then
        systemctl --quiet disable --now execgate.service
        rm -f "$system_unit"
        systemctl daemon-reload
    fi
    [ ! -e "$system_config/system" ] || "$execgate" daemon stop
    rm -rf "$system_state/shims" "$system_config/system"
    say "An agent that 'execgate setup' wired in refuses commands until the hook is out of its settings."
}
