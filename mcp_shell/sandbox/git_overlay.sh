# The part of git.sh for calls in an overlay, where git works on the overlay's own repository.

# Set $git_dir and $view, and make the hiding attributes apply. Fail for an unrelated repository.
find_overlay_view() {
    git_dir=$(run_rev_parse --absolute-git-dir "$@")
    view=$views${git_dir#"$MCP_SHELL_OVERLAY_PREFIX"}/%
    if [ "$subcommand" = clone ]; then # The source may be any of the user's repositories.
        [ -d "$view" ] && return
        view=$("$git" config --file "$views/%config" --get-regexp ^includeif | sed -n '$p')
        view=$views${view#*".path $views"} && view=${view%/user}
        [ -d "$view" ]
        return
    fi
    [ -n "$git_dir" ] && { [ -d "$view" ] || find_original_view; } || return
    common_dir=$git_dir
    [ -f "$git_dir/commondir" ] && common_dir=$git_dir/$(cat "$git_dir/commondir")
    case $(cat "$common_dir/info/attributes" 2>/dev/null) in *mcp-shell-hidden*) return 0 ;; esac
    { [ -d "$common_dir/info" ] || mkdir "$common_dir/info"; } 2>/dev/null
    { echo && cat "$view/info/attributes"; } 2>/dev/null >>"$common_dir/info/attributes" || :
}

# A redacted copy differs in size from its index entry, which git takes for a modification without
# running the clean filter. Adding it records the size and keeps the original object.
refresh_hidden_files() (
    [ -f "$view/private-index" ] && cd "$(run_rev_parse --show-toplevel "$@")" || exit
    set -- "$git" --git-dir="$git_dir" -c include.path="$views/%overlay"
    "$@" diff-files -z --name-only --diff-filter=M -- ':(attr:mcp-shell-hidden)' |
        "$@" update-index -z --stdin
) 2>/dev/null

# Refuse to rename a hidden file, whose object would be checked out under the new name. Copy up
# each source directory, because overlayfs cannot rename one from a lower layer.
prepare_move() (
    base=$(run_rev_parse --show-toplevel "$@")/$(run_rev_parse --show-prefix "$@")
    shift $((leading_count + 1))
    cd "$base" || exit 0
    while [ $# -gt 1 ]; do
        source=${1%/}
        shift
        if [ ! -d "$source" ]; then
            case $("$git" check-attr mcp-shell-hidden -- "$source" 2>/dev/null) in
                *': set') refuse_access "$source" ;;
            esac
        elif [ -z "$MCP_SHELL_OVERLAY_PREFIX" ] && [ ! -e "$source.$$" ]; then
            mv -- "$source" "$source.$$" && mv -- "$source.$$" "$source"
        fi
    done
    exit 0
)

find_overlay_view "$@" || exec "$git" "$@"
export GIT_EDITOR="${GIT_EDITOR:-true}"
[ "$subcommand" = clone ] || refresh_hidden_files "$@"
[ "$subcommand" != mv ] || prepare_move "$@" || exit
set -- -c include.path="$view/user" -c include.path="$views/%overlay" "$@"
leading_count=$((leading_count + 4))
# A copy has another inode and ctime than its index entry records.
if [ -n "$MCP_SHELL_OVERLAY_PREFIX" ]; then
    set -- -c core.checkStat=minimal -c core.trustCtime=false "$@"
    leading_count=$((leading_count + 4))
fi
