# The smudge and clean filter of hidden files in an overlay. Usage: git_filter.sh GIT ACTION PATH
# A checkout writes a placeholder instead of the secret, and git sees the placeholder as unchanged.
# Only the objects that were created in the overlay are checked out as they are.
git=$1 action=$2 path=$3
public_ids=$("$git" rev-parse --git-common-dir)/mcp-shell-public-ids

is_public() {
    case $(cat "$public_ids" 2>/dev/null) in *"$1"*) ;; *) false ;; esac
}

if [ "$action" = smudge ]; then
    id=$("$git" hash-object --stdin)
    is_public "$id" && exec "$git" cat-file blob "$id"
    echo "# This file is hidden because it may contain secrets."
    case ${path##*/} in
        .env* | *.env)
            "$git" cat-file blob "$id" |
                sed -n 's/^\(export \)\{0,1\}\([A-Z][A-Z0-9_]\{0,50\}\)=[^=].*/\2=redacted/p' ;;
    esac
    exit 0
fi
if ! id=$("$git" rev-parse --verify --quiet ":0:$path") || is_public "$id"; then
    id=$("$git" hash-object -w --stdin) && { is_public "$id" || echo "$id" >>"$public_ids"; }
fi
exec "$git" cat-file blob "$id"
