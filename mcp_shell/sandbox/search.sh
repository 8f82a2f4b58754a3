#!/bin/sh
# A wrapper of grep or rg for the access-control tier. If a search fails only because hidden files
# are denied, it exits with the status that it would have without them. See search_wrappers.py.
name=@NAME@ program_directory=@PROGRAM_DIRECTORY@ hidden_list=@HIDDEN_LIST@
PATH=$program_directory:$PATH
newline='
'

# Run the search without -s, which suppresses the errors that this script must see.
run_with_messages() {
    for arg; do
        shift
        case $name:$arg in
            *:--no-messages | *grep:-s) continue ;;
            *:--* | *:-*[!A-Za-z]* | *:-*[ef]*) ;;
            *grep:-*s*) arg=${arg%%s*}${arg#*s} ;;
        esac
        set -- "$@" "$arg"
    done
    "$name" "$@"
}

# Succeed if the error line $1 reports that a hidden file or directory was denied.
is_hidden_file_error() {
    case $1 in *': Permission denied'* | *': Operation not permitted'*) ;; *) return 1 ;; esac
    path=${1%: *}
    path=${path#*: }
    case $path in /*) ;; *) path=./$path ;; esac
    cd -P "$start" && cd -P "${path%/*}/" || return
    case $hidden in *"$newline$PWD/${path##*/}$newline"*) ;; *) false ;; esac
}

are_all_files_hidden() (
    start=$PWD hidden=$newline IFS=$newline
    while read -r line; do hidden=$hidden$line$newline; done <"$hidden_list"
    set -f
    for line in $1; do is_hidden_file_error "$line" || exit; done
)

{ errors=$("$name" "$@" 2>&1 >&3 3>&-); } 3>&1
status=$?
[ -z "$errors" ] || printf '%s\n' "$errors" >&2
[ $status = 2 ] || exit $status

# Patterns from a pipe cannot be read again.
for arg; do
    case $arg in - | -f- | *=- | */dev/fd/* | */dev/stdin) exit 2 ;; esac
done
[ -n "$errors" ] || errors=$(run_with_messages "$@" 2>&1 >/dev/null)
[ -n "$errors" ] && are_all_files_hidden "$errors" 2>/dev/null || exit 2
# With -q, a search stops at the first match, and then exits 0 despite any error.
"$name" -q "$@" >/dev/null 2>&1 || exit 1
