# Programs that read files, and the shell's builtins. None of them is an interpreter.
# docs/policies.md explains the format. The tests run every `accepts` and `refuses`.
version: 2
extends: hidden

programs:
  # Names and metadata

  ls:
    accepts: [ls -la src, ls docs 2>/dev/null]
    refuses: {ls > files.txt: file-redirect}
  find:
    forms:
      - options: [-delete]
        why: deletes files
        instead: Use -print to list them.
        unless_scratch: true
      - options: [-fprint, -fprint0, -fprintf, -fls]
        why: writes a file
        instead: Use -print, -printf or -ls.
        unless_scratch: true
    accepts: ["find . -name '*.py' -exec wc -l {} +", find . -name -delete]
    refuses:
      find src -delete: writing-form
      find . -fprint list: writing-form
      find . -exec rm {} +: writing-form
      find . -exec {} \;: computed-program
  tree:
    forms:
      - &output
        options: [-o, --output]
        why: writes a file
        instead: Leave it out, and the result is printed.
        omit: true
        unless_scratch: true
      - options: [-R]
        why: writes a page into each folder
        instead: Leave it out; tree descends anyway.
        omit: true
    accepts: [tree -L 2 src]
    refuses: {tree -o out: writing-form}
  file:
    forms:
      - options: [--compile]
        why: writes a compiled magic file
    accepts: [file -b main.py]
    refuses: {file -C -m magic: writing-form}
  stat:
    also: [du, df, readlink, realpath, basename, dirname]
    accepts: [stat -c %s main.py, du -sh ., df -h ., readlink -f a, realpath a, basename a/b, dirname a/b]
    refuses: {du -a >> sizes: file-redirect}

  # Contents

  cat:
    also: [tac, nl, head, tail, wc]
    accepts: [cat -n a, tac a, nl -ba a, head -5 a, tail -n +2 a, wc -l < a]
    refuses: {cat a > b: file-redirect}
  od:
    also: [hexdump, strings, base32, base64]
    accepts: [od -c a, hexdump -C a, strings a, base32 a, base64 -d a]
    refuses: {base64 -d a > b: file-redirect}
  dd:
    accepts: [dd if=a bs=1 skip=512 count=16, 'dd if=a of="$TMPDIR/b"', dd if=a of=/dev/null]
    refuses: {dd if=a of=b: writing-form, 'dd if=a of="$1"': writing-form}
  xxd:
    accepts: [xxd -l 64 a, xxd -ps -len 8 a]
    refuses: {xxd -r a b: writing-form}
  md5sum:
    also: [sha1sum, sha224sum, sha256sum, sha384sum, sha512sum, b2sum, cksum, sum]
    accepts: [md5sum a b, sha256sum -c SUMS]
    refuses: {sha256sum a > SUMS: file-redirect}
  diff:
    also: [cmp, comm, diff3]
    accepts: [diff -ru a b, cmp a b, comm -12 <(sort a) <(sort b)]
    refuses: {diff a b > fix.patch: file-redirect}
  gzip:
    also: [gunzip, bzip2, xz, zstd]
    forms:
      - operands: (?!-$).+
        unless: [--stdout, --list, --test]
        why: replaces the file
        instead: Add -c to print the result.
        unless_scratch: true
    accepts: [gzip -dc a.gz, gunzip -c a.gz, gzip -l a.gz, cat a | gzip | wc -c, xz -dc a.xz]
    refuses: {gzip a: writing-form, gunzip a.gz: writing-form, bzip2 -dk a.bz2: writing-form}
  zcat:
    also: [bzcat, xzcat, zstdcat, zipinfo]
    accepts: [zcat a.gz | head, zstdcat a.zst, zipinfo -1 a.zip]
    refuses: {zcat a.gz > a: file-redirect}
  tar:
    forms:
      - options: [-I, -F, --to-command, --checkpoint-action, --rsh-command, --rmt-command]
        code: unchecked-code
        why: runs another program
        instead: Use a pipe.
      - options: [-c, -r, -u, -A, -g, --delete, --index-file, --volno-file]
        why: writes a file
        instead: Use -t to list an archive, or -xO to print a member.
        unless_scratch: true
      - unless: [--list, --to-stdout, --diff]
        why: writes files
        instead: Use -t to list an archive, -xO to print a member, or -C "$TMPDIR".
        unless_scratch: true
    accepts: [tar tzf a.tgz, tar -xOf a.tar README, 'tar xf a.tar -C "$TMPDIR"']
    refuses:
      tar xf a.tar: writing-form
      tar -czf a.tgz src: writing-form
      tar -tf a -I prog: unchecked-code
  unzip:
    forms:
      - operands: .+
        unless: [-l, -p, -c, -t, -v, -z, -Z]
        why: writes files
        instead: Use -l to list the archive, -p to print a member, or -d "$TMPDIR".
        unless_scratch: true
    accepts: [unzip -l a.zip, unzip -p a.zip README]
    refuses: {unzip a.zip: writing-form}
  pdftotext:
    also: [pdfinfo]
    accepts: [pdftotext -layout -f 2 a.pdf -]
    refuses: {pdftotext a.pdf: writing-form}

  # Scratch. Whatever these would write must lie in $TMPDIR.

  mktemp:
    also: [mkdir, mkfifo, touch, cp, mv, ln, rm, rmdir, unlink, chmod, truncate, split, patch]
    accepts:
      - d=$(mktemp -d); cp -r src "$d"; rm -rf "$d"
      - cd "$TMPDIR" && mkdir -p a/b && touch a/b/c && mv a/b/c d && chmod +x d
      - cd "$TMPDIR" && ls | xargs rm
      - patch --dry-run -p1 < fix.patch
    refuses:
      rm a: writing-form
      mv a "$TMPDIR": writing-form
      cp "$TMPDIR/a" .: writing-form
      mktemp a.XXXX: writing-form
      patch -p1 < fix.patch: writing-form

  # Searching

  grep:
    also: [egrep, fgrep, zgrep]
    accepts: ["grep -E 'ERROR|WARN' app.log", "grep -rn 'a > b' src"]
    refuses: {grep x $(touch y): writing-form}
  rg:
    forms:
      - options: [--pre, --hostname-bin]
        code: unchecked-code
        why: runs another program
        instead: Pipe that program's output into rg.
    accepts: [rg -n TODO src, rg -e --pre]
    refuses: {rg --pre ./x TODO: unchecked-code}
  jq:
    accepts: ["jq '.[] | select(.id > 1)' users.json"]
    refuses: {jq . a.json > b.json: file-redirect}

  # Filters

  sort:
    forms:
      - *output
      - options: [--compress-program]
        code: unchecked-code
        why: runs another program
        instead: Leave it out.
        omit: true
    accepts: [sort -k2 -to a, sort -o /dev/stdout a]
    refuses:
      sort -ro main.py: writing-form
      sort --out=b a: writing-form
      sort --compress-program=x a: unchecked-code
  uniq:
    accepts: [uniq -c a, uniq -f 1 a]
    refuses: {uniq a b: writing-form}
  shuf:
    also: [iconv]
    forms: [*output]
    accepts: [shuf -n 3 a, iconv -f UTF-16 -t UTF-8 a]
    refuses: {shuf -o b a: writing-form, iconv -o b a: writing-form}
  cut:
    also: [tr, paste, join, rev, column, fold, fmt, pr, expand, unexpand, numfmt, tsort]
    accepts: [cut -f2 a, tr a-z A-Z < a, paste a b, join a b, column -t a]
    refuses: {cut -f2 a >| b: file-redirect}
  tee:
    accepts: [ls | tee /dev/stderr, ls | tee >(wc -l)]
    refuses: {ls | tee out: writing-form}
  seq:
    also: [expr, bc, factor, "yes", sleep]
    accepts: [seq 1 5, expr 1 + 2, echo 2/3 | bc -l, yes | head -1, sleep 1 & wait]
    refuses: {sleep 60 & echo started: background-job}

  # The machine

  date:
    forms:
      - options: [--set]
        why: sets the clock
        instead: Use -d to show another date.
      - operands: "[0-9]{8,12}(\\.[0-9]+)?"
        unless: [--date, --reference, -j]
        why: sets the clock
        instead: Use -d to show another date.
    accepts: [date -u +%F, date -d yesterday]
    refuses: {date -s tomorrow: writing-form, date 01020304: writing-form}
  hostname:
    forms:
      - {operands: .+, why: renames the machine, instead: Give it no operand.}
      - {options: [--file, --boot], why: renames the machine, instead: Give it no option.}
    accepts: [hostname -s]
    refuses: {hostname other: writing-form}
  uname:
    also: [arch, nproc, free, uptime, id, whoami, groups, locale, getconf, printenv, which, tty]
    accepts: [uname -a, id -u, printenv PATH, which git]
    refuses: {uname -a &> info: file-redirect}

  # Programs that run others, which are judged in their turn

  xargs:
    accepts: [find . -print0 | xargs -0 grep -n TODO, "ls | xargs -I{} head -1 {}"]
    refuses: {ls | xargs rm: writing-form, ls | xargs sort -o: writing-form}
  env:
    accepts: [env, env LC_ALL=C sort a]
    refuses:
      env touch a: writing-form
      env -S 'touch a': writing-form
      env LD_PRELOAD=./x.so ls: unchecked-code
  timeout:
    also: [nice, stdbuf]
    accepts: [timeout 5 tail -f a, nice -n 5 ls, stdbuf -oL grep x a]
    refuses: {timeout -s KILL 5 curl a: unlisted-program}
  time:
    forms: [*output]
    accepts: [time ls]
    refuses: {time curl a: unlisted-program, /usr/bin/time -o a ls: writing-form}

  # Builtins

  cd:
    also: [pwd, pushd, popd, dirs]
    accepts: [cd src && pwd]
    refuses: {cd src && rm a: writing-form}
  echo:
    also: [printf]
    accepts: ["echo 'a > b' >&2", printf '%s\n' a]
    refuses: {echo "$(curl x)": unlisted-program, echo a >> b: file-redirect}
  test:
    also: ["[", "true", "false", ":", let]
    accepts: ["[ -f a ] || true", test 1 -gt 0]
    refuses: {"[ 1 > 0 ]": file-redirect, ": > a": file-redirect}
  export:
    also: [declare, typeset, local, readonly, unset, set, shopt, shift, getopts, read]
    accepts: [export LC_ALL=C, set -euo pipefail, read -r line < a]
    refuses: {export PATH=.: unchecked-code}
  mapfile:
    also: [readarray]
    forms:
      - {options: [-C], code: unchecked-code, why: runs a callback, instead: Loop over the array.}
    accepts: [mapfile -t rows < a]
    refuses: {mapfile -C cb rows: unchecked-code}
  exit:
    also: [return, break, continue, wait, jobs, caller, times, type, help, ulimit, umask]
    accepts: [type ls || exit 1]
    refuses: {exit $(curl a): unlisted-program}
  hash:
    forms:
      - {options: [-p], code: unchecked-code, why: makes a name mean another program}
    accepts: [hash git]
    refuses: {hash -p /bin/rm ls: unchecked-code}
  command:
    also: [builtin, exec]
    accepts: [command -v rm, builtin cd src, exec 2>&1]
    refuses: {command curl a: unlisted-program, exec 3> a: file-redirect}
  eval:
    also: [trap]
    accepts: [eval 'ls -l', trap 'echo done' EXIT, trap - ERR]
    refuses:
      eval "$(cat a)": computed-program
      trap 'curl a' EXIT: unlisted-program

  # git

  git:
    forms:
      - options: [--output]
        why: writes a file
        instead: Leave it out, and the result is printed.
        omit: true
        unless_scratch: true
      - options: [--ext-diff, --exec-path, --open-files-in-pager]
        code: unchecked-code
        why: runs another program
        instead: Leave it out.
        omit: true
    subcommands:
      # A refusal names the first few.
      status:
      log:
      show:
      diff:
      blame:
      grep:
      ls-files:
      rev-parse:
        also:
          [annotate, cat-file, check-attr, check-ignore, check-mailmap, check-ref-format, cherry,
           count-objects, describe, diff-files, diff-index, diff-tree, for-each-ref, help, ls-tree,
           merge-base, name-rev, patch-id, range-diff, rev-list, shortlog, show-branch, show-ref,
           stripspace, var, verify-pack, version, whatchanged]
      branch:
        forms:
          - options: [-d, -D, -m, -M, -c, -C, -f, -t, -u, --unset-upstream, --edit-description]
            why: changes a branch
            instead: Use `git branch --list` to see them.
          - operands: .+
            unless: [--list, -a, -r, --contains, --no-contains, --merged, --no-merged, --points-at]
            why: creates a branch
            instead: Use `git branch --list PATTERN` to look for one.
      tag:
        forms:
          - options: [-d, -a, -s, -u, -m, -F, -f, -e]
            why: changes a tag
            instead: Use `git tag --list` to see them.
          - operands: .+
            unless: [--list, -n, -v, --contains, --no-contains, --merged, --no-merged, --points-at]
            why: creates a tag
            instead: Use `git tag --list PATTERN` to look for one.
      config:
        forms:
          - options:
              [--add, --replace-all, --unset, --unset-all, --rename-section, --remove-section, --edit]
            why: changes the configuration
            instead: Use --get or --list to read it.
          - operands: edit|(?!get |list )\S+ .*
            unless: [--get, --get-all, --get-regexp, --get-urlmatch, --get-color, --get-colorbool]
            why: changes the configuration
            instead: Use --get to read it, or `git -c KEY=VALUE` for one command.
            unless_scratch: true
      stash:
        forms:
          - operands: ""
            why: changes the work tree
            instead: Use `git stash list`, or `git show HEAD:FILE` to see a file without its changes.
        subcommands: [list, show]
      reflog:
        forms:
          - operands: (expire|delete|drop|write)( .*)?
            why: changes the reflog
            instead: Use `git reflog show`.
      remote:
        subcommands: [get-url, show]
      worktree:
        subcommands: [list]
      bisect:
        subcommands: [log]
      notes:
        subcommands: [list, show, get-ref]
      submodule:
        subcommands: [status, summary]
      sparse-checkout:
        subcommands: [list]
      symbolic-ref:
        forms:
          - {operands: \S+ .*, why: moves the reference, instead: Give only its name.}
          - {options: [--delete], why: deletes the reference, instead: Give only its name.}
      hash-object:
        forms:
          - {options: [-w], why: stores the object, instead: Leave it out to get the hash., omit: true}
      fsck:
        forms:
          - {options: [--lost-found], why: writes files, instead: Use --dangling to list them.}
      apply:
        forms:
          - {options: [--apply, --build-fake-ancestor], why: changes files, instead: Leave it out., omit: true}
          - unless: [--check, --stat, --numstat, --summary]
            why: changes files
            instead: Add --check to test the patch.
            unless_scratch: true
      clean:
        forms:
          - {unless: [--dry-run], why: deletes files, instead: Add -n to list them.}
      format-patch:
        forms:
          - {unless: [--stdout], why: writes files, instead: Add --stdout.}
      # None copies a file out of a repository, as `clone` and `checkout` would a hidden one.
      init:
        also: [add, commit]
        forms:
          - operands: .*
            code: unlisted-program
            why: changes a repository
            instead: That works only in one that lies in "$TMPDIR".
            unless_scratch: true
          - options: [--patch, --interactive]
            why: asks questions, and there is no terminal
            instead: Leave it out.
            omit: true
      commit:
        forms:
          - {options: [--verbose], why: may print hidden files, instead: Use `git diff`., omit: true}
      add:
        forms:
          - {options: [--edit], why: needs an editor, instead: Leave it out., omit: true}
      archive:
        forms:
          - {options: [--remote, --exec], code: unchecked-code, why: runs another program}
    accepts:
      - git -C src log -1 --oneline
      - git -c core.quotePath=false ls-files
      - git --no-pager diff HEAD~1 -- src
      - git branch -a
      - git branch --contains HEAD
      - git tag -l 'v*'
      - git stash list
      - git config --get user.name
      - git config user.name
      - git remote -v
      - git apply --check fix.patch
      - git init -b main "$TMPDIR/a"; git -C "$TMPDIR/a" config user.name x
      - cd "$TMPDIR" && git init -q && git add -A && git commit -qm 'very first'
    refuses:
      git commit -m x: unlisted-program
      git init: unlisted-program
      git -C "$TMPDIR" --git-dir=/app/.git add .: unlisted-program
      git -C "$TMPDIR" commit -av: writing-form
      git -C "$TMPDIR" config --global user.name x: writing-form
      git -C "$TMPDIR" checkout .: unlisted-program
      git clone . "$TMPDIR/a": unlisted-program
      git branch x: writing-form
      git branch -D x: writing-form
      git tag v1: writing-form
      git stash: writing-form
      git stash pop: unlisted-program
      git config user.name x: writing-form
      git diff --output=a: writing-form
      git reflog expire --all: writing-form
      git clean -fd: writing-form
      git -c core.pager='touch x' log: unchecked-code
      git -c alias.l='!touch x' log: unchecked-code
      git grep -Ovim x: unchecked-code
