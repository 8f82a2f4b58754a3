#!/bin/sh
# A git wrapper that points git at the repository view that git_views.py built.
# In a repository without a view, such as one that a test suite created, git runs unmodified,
# unless the repository is a copy of one that has a view.
git=@GIT@ views=@VIEWS@ bin=@BIN@

# Set $subcommand, and set $leading_count to the number of arguments before it.
find_subcommand() {
    leading_count=0 is_value=
    for subcommand; do
        case $is_value$subcommand in
            -C | -c | --git-dir | --work-tree | --namespace | --config-env) is_value=+ ;;
            [-+]*) is_value= ;;
            *) return ;;
        esac
        leading_count=$((leading_count + 1))
    done
}

# Run `git rev-parse $1` with the global options of this invocation.
run_rev_parse() {
    query_option=$1 count=0
    shift
    for word; do
        shift
        [ $((count += 1)) -le $leading_count ] && set -- "$@" "$word"
    done
    "$git" "$@" rev-parse "$query_option" 2>/dev/null
}

# Run git on the real repository. Call this only in a subshell, which it replaces.
query_git() { exec "$git" -C "$view/top" --git-dir="$git_dir" "$@" 2>/dev/null; }

# Count the hidden files among the paths on stdin, which are relative to the top of the work tree.
count_hidden_files() { query_git check-attr --stdin mcp-shell-hidden | sed -n '/: set$/p' | wc -l; }

refuse_access() {
    printf 'fatal: %s is hidden, as it may hold secrets\n' "$1" >&2
    exit 128
}

# Attributes match full paths, so these checks cover three cases that they miss.
# Refuse a hidden file that is requested by name.
check_file() {
    case $(query_git check-attr mcp-shell-hidden -- "$1") in *': set') refuse_access "$1" ;; esac
}

# Refuse a directory with hidden files that would not match when it is used as the root tree.
check_directory() {
    [ $(query_git ls-tree -r --name-only "$1" -- "./$2" | count_hidden_files) -le \
        $(query_git ls-tree -r --name-only "$1:$2" | count_hidden_files) ] ||
        refuse_access "a file in $2"
}

# Refuse a hidden file that is requested by object ID.
check_ids() {
    for id; do
        [ "$(query_git cat-file -t "$id")" = blob ] && id=$(query_git rev-parse "$id") || continue
        [ $({
            (query_git log --all --reflog -m --format= --name-only --find-object="$id")
            query_git diff --cached --name-only --find-object="$id"
        } | count_hidden_files) = 0 ] || refuse_access "$id"
    done
}

check_argument() {
    argument=$1
    shift
    case $subcommand:$argument in
        log:-L*:* | log:[0-9:/]*:*) path=./${argument##*:} ;;
        log:* | *:-* | *::/*) return ;;
        blame:* | annotate:*) path=./$argument ;;
        *::[0-3]:*) path=${argument#:?:} ;;
        *:*:*) path=${argument#*[@^]\{*\}} && path=${path#*:} ;;
        archive:*) argument=$argument:./ path=./ ;;
        *:*[!0-9a-f]*) return ;;
        *) ids="$ids $argument" && return ;;
    esac
    revision=${argument%":$path"}
    case $path in
        .//*) path=${path#./} ;;
        ./* | ../*) path=$([ -n "$is_at_top" ] || run_rev_parse --show-prefix "$@")${path#./} ;;
    esac
    case $subcommand in
        diff* | grep | archive) check_directory "$revision" "$path" ;;
        *) check_file "$path" ;;
    esac
    case $revision in
        '' | *[!0-9a-f]*) ;;
        *) [ "$(query_git cat-file -t "$revision")" = tree ] && check_ids "$argument" ;;
    esac
}

check_arguments() {
    position=0 ids=
    for arg; do
        [ $((position += 1)) -gt $((leading_count + 1)) ] || continue
        case $subcommand:$arg in
            cat-file:-[est] | show:-- | diff*:-- | grep:--) break ;;
        esac
        check_argument "$arg" "$@"
    done
    [ -z "$ids" ] || check_ids $ids
}

is_verbose() {
    for arg; do
        case $arg in --v* | -v* | -[!-]*v*) return ;; esac
    done
    false
}

# Set $index to the view's index for this command. See git_indexes.py.
select_index() {
    case "$subcommand $* " in
        status*' -'*vv* | status*-v*-v*) index=diff-index ;;
        status* | describe* | ls-files*) index=status-index ;;
        diff*' --name-only '* | diff*' --name-status '* | diff*' --raw '* | diff*' --quiet '*)
            index=status-index ;;
        diff*) index=diff-index ;;
        *) index=private-index ;;
    esac
}

# Run `git diff` so that it lists modified hidden files that it cannot open, if that applies.
run_placeholder_diff() {
    case " $* " in *' --cached '* | *' --staged '* | *' --no-index '*) return ;; esac
    export GIT_ALTERNATE_OBJECT_DIRECTORIES="$view/diff-objects"
    base=$(GIT_INDEX_FILE=$view/placeholder-index && find_diff_base "$@") || return
    GIT_INDEX_FILE=$view/placeholder-index position=0
    for arg; do
        shift
        set -- "$@" "$arg"
        [ $((position += 1)) = $((leading_count + 1)) ] && set -- "$@" $base
    done
    run_git "$@"
}

# Print the index's tree unless `git diff` names a revision. Fail if its paths have no placeholder.
find_diff_base() {
    read -r tree <"$view/index-tree"
    position=0 state=
    for arg; do
        shift
        case $((position += 1)):$state:$arg in
            $((leading_count + 1)):*)
                set -- "$@" diff-index --cached --quiet "$tree" -- && state=option && continue ;;
            *:option:--) state=path && continue ;;
            *:option:-[GIOS]) state=value && continue ;;
            *:option:-* | *:value:*) state=option && continue ;;
            *:option:*) [ -z "$(query_git rev-parse --revs-only "$arg")" ] || return 0 ;;
        esac
        set -- "$@" "$arg"
    done
    "$git" "$@" 2>/dev/null
    [ $? = 1 ] && echo "$tree"
}

prints_binary_files() {
    for arg; do
        case $arg in
            --text | --binary) return ;;
            -a* | -[!-]*a*) case ${arg%%a*} in *[efGILOSX]*) ;; *) return ;; esac ;;
        esac
    done
    case "$subcommand $* " in
        *" --no-binary "*) false ;;
        *) [ "$subcommand" = format-patch ] ;;
    esac
}

# Only textconv overrides the options above. It needs a temp file, so with an unusable TMPDIR git
# aborts at the first hidden file. guard/diagnostics/git.py explains that error to the agent.
run_until_hidden_file() {
    position=0
    for arg; do
        shift
        [ "$arg" = --no-textconv ] || set -- "$@" "$arg"
        case $((position += 1)):$subcommand:$arg in
            $((leading_count + 1)):diff-* | $((leading_count + 1)):grep:* | \
                $((leading_count + 1)):format-patch:* | $((leading_count + 2)):stash:show)
                set -- "$@" --textconv ;;
        esac
    done
    TMPDIR=/dev/null exec "$git" -c diff.mcp-shell-hidden.textconv=false "$@"
}

run_git() {
    prints_binary_files "$@" && run_until_hidden_file "$@"
    exec "$git" "$@"
}

# Set $view to the view of a repository that contains one of this repository's recent commits.
find_original_view() {
    commits=$("$git" --git-dir="$git_dir" rev-list --all --max-count=1000 2>/dev/null)
    [ -n "$commits" ] || return
    view=$("$git" config --file "$views/%config" --get-regexp ^includeif | while read -r line; do
        candidate=${line#*".path $views"}
        candidate=${candidate%/%/user}
        printf '%s\n' "$commits" |
            "$git" --git-dir="$candidate" cat-file --batch-check 2>/dev/null |
            sed -n '/ commit /{p;q;}' | read -r _ && printf %s "$views$candidate/%" && break
    done)
    [ -n "$view" ]
}

# A copy is in the writable temp directory, so append the view's attributes to its info/attributes,
# which takes precedence over all others.
install_attributes() {
    "$git" --git-dir="$git_dir" config --local diff.mcp-shell-hidden.binary >/dev/null && return
    attributes=$("$git" --git-dir="$git_dir" rev-parse --git-path info/attributes)
    { echo && cat "$view/info/attributes"; } >>"$attributes" &&
        "$git" --git-dir="$git_dir" config diff.mcp-shell-hidden.binary true
}

find_subcommand "$@"
[ -z "$MCP_SHELL_OVERLAY" ] || . "$views/%git_overlay.sh"
case $subcommand in
    status | diff* | log | show | whatchanged | reflog | rev-list | stash | grep | ls-files) ;;
    blame | annotate | cat-file | format-patch | range-diff | describe | apply | hash-object) ;;
    archive) ;;
    *) exec "$git" "$@" ;;
esac

if [ -z "$MCP_SHELL_OVERLAY" ]; then
    git_dir=$PWD/.git is_at_top=1
    if [ $leading_count != 0 ] || [ -n "$GIT_DIR" ] || [ ! -d "$views$git_dir/%" ]; then
        git_dir=$(run_rev_parse --absolute-git-dir "$@") is_at_top=
    fi
    view=$views$git_dir/%
fi
if [ -n "$MCP_SHELL_OVERLAY" ]; then
    is_at_top=
elif [ -d "$view" ]; then
    export GIT_COMMON_DIR="$view"
    # status prints contents only with -v, and matching the attributes can double its run time.
    [ "$subcommand" = status ] && ! is_verbose "$@" && GIT_COMMON_DIR=$view/unmarked
    select_index "$@"
    [ -f "$view/$index" ] && export GIT_INDEX_FILE="${GIT_INDEX_FILE:-$view/$index}"
elif [ -n "$git_dir" ] && find_original_view; then
    install_attributes || refuse_access "the history of this copy"
else
    exec "$git" "$@"
fi

# For a submodule, git re-executes itself from its exec path, which must resolve to this wrapper.
export GIT_EXEC_PATH="$bin"
case $subcommand in
    show | cat-file | blame | annotate | log | diff* | grep | archive) check_arguments "$@" ;;
esac
if [ "$subcommand $GIT_INDEX_FILE" = "diff $view/diff-index" ]; then
    [ -f "$view/placeholder-index" ] && run_placeholder_diff "$@"
fi
run_git "$@"
