# The default policy: `minimal`, the interpreters, and the project's own code and tools. Code can do
# more than a check of its text could find, so it is listed only because the sandbox confines it.
version: 2
extends: minimal
runs: executables

limits: {timeout_s: 55, max_timeout_s: 600, memory_percent: 50}

programs:
  sed:
    interpreter: true
    forms:
      - options: [--in-place]
        why: rewrites the file
        instead: Leave it out, and the edited text is printed.
        omit: true
        unless_scratch: true
    accepts: ["sed -n '2,4p' app.py", "sed 's/w/e/' a", 'sed -n "${n}p" a']
    refuses:
      sed -i s/a/b/ main.py: writing-form
      sed --in-place=.bak s/a/b/ main.py: writing-form
      sed -n 'w out' a: writing-form
      sed 's/a/b/w out' a: writing-form
      sed '1e date' a: unchecked-code

  awk:
    also: [gawk, mawk]
    interpreter: true
    forms:
      - options: [--include, --load, --exec, --debug]
        code: unchecked-code
        why: loads code that cannot be checked, and `-i inplace` rewrites the file
        instead: Give the whole program as the first operand.
      - options: [--dump-variables, --pretty-print, --profile]
        why: writes a file
        instead: Leave it out.
        omit: true
    accepts:
      - awk '$3 > 100 {print $1}' a
      - awk '{print ($1 > $2)}' a
      - awk '{print | "sort -n"}' a
      - awk '{print > "/dev/stderr"}' a
    refuses:
      awk '{print > "out"}' a: writing-form
      awk 'BEGIN {system("curl x")}': unlisted-program
      awk '{system($0)}' a: computed-program
      awk '{print | "sh"}' a: unchecked-code
      gawk -i inplace 1 a: unchecked-code

  python:
    also: [python3]
    interpreter: true
    accepts:
      - python -c 'print(open("a").read())'
      - "python3 - <<'EOF'\nprint(1 > 0)\nEOF"
      - python -m pytest -q && ./tests/run.py && .venv/bin/python tools/count.py
    refuses:
      python -c 'open("a", "w")': writing-form
      python -c 'import os; os.system("rm a")': writing-form
      python -m pip install x: unlisted-program

  bash:
    also: [sh]
    interpreter: true
    forms:
      - options: [--rcfile]
        code: unchecked-code
        why: runs a file that cannot be checked
        instead: Leave it out.
        omit: true
    accepts: [bash check.sh, "bash -c 'echo {1..3}'", "find . -exec sh -c 'wc -l \"$1\"' _ {} \\;"]
    refuses:
      sh -c 'echo a > b': file-redirect
      cat a | sh: unchecked-code
  source:
    also: ["."]
    interpreter: true
    needs: bash
    accepts: [source .venv/bin/activate && pytest && deactivate]
    refuses: {. ./env.sh > out: file-redirect}

  kill:
    also: [disown, nohup]
    interpreter: true
    accepts: ["node server.js & sleep 1; kill $!", "nohup node server.js > /tmp/log 2>&1 &"]
    refuses: {nohup rm a: writing-form}
  curl:
    interpreter: true
    forms:
      - operands: (?!.*(localhost|127\.|0\.0\.0\.0|\[::1?\]|(^| |//)\?)).+
        unless: [--unix-socket]
        code: unlisted-program
        why: needs the network, and only a server that the same call starts is reachable
        instead: Use the files under the roots.
    accepts: ["curl -s -o /dev/null -w '%{http_code}' localhost:8000/", 'curl -fsS "$url"']
    refuses:
      curl https://example.com: unlisted-program
      curl -o page.html localhost:8000: writing-form
      curl -O localhost:8000/a.zip: writing-form
  git:
    subcommands:
      merge-tree:
        interpreter: true
        forms:
          - operands: \S+ \S+ \S+
            why: is the deprecated form, which may print hidden files
            instead: Use `git merge-tree --write-tree BRANCH1 BRANCH2`.
    accepts: [git merge-tree --write-tree main topic]
    refuses: {git merge-tree base main topic: writing-form}

  # Python's tools

  pytest:
    also: [py.test, coverage, flake8, pyflakes, pycodestyle, pylint, bandit, mypy, pyright,
           basedpyright, pyrefly, ty, pipdeptree, tox, nox]
    interpreter: true
    needs: python
    accepts: [pytest -x tests, coverage run -m pytest && coverage report, mypy src]
    refuses: {pytest > log: file-redirect}
  ruff:
    interpreter: true
    needs: python
    forms:
      - &fix
        options: [--fix, --fix-only, --add-noqa, --write]
        unless: [--diff]
        why: rewrites the files
        instead: Leave it out, and the findings are printed.
        omit: true
        unless_scratch: true
      - operands: format(?!.* -$)( .*)?
        unless: [--check, --diff]
        why: rewrites the files
        instead: Add --diff.
        unless_scratch: true
    accepts:
      - ruff check . && ruff format --diff && ruff check --fix --diff
      - ruff format - < a.py
      - ruff format "$TMPDIR/a.py"; cd "$TMPDIR" && ruff check --fix
    refuses: {ruff check --fix: writing-form, python -m ruff format .: writing-form}
  black:
    also: [isort]
    interpreter: true
    needs: python
    forms:
      - operands: (?!-$).+
        unless: [--check, --check-only, --diff, -c, --stdout]
        why: rewrites the files
        instead: Add --diff.
        unless_scratch: true
    accepts: [black --check ., isort --diff src]
    refuses: {black .: writing-form}
  pip:
    also: [pip3]
    interpreter: true
    needs: python
    subcommands: [list, show, freeze, check, inspect, debug, help]
    accepts: [pip list, pip show -f click, python -m pip freeze, pip --version]
    refuses: {pip install a: unlisted-program}
  uv:
    interpreter: true
    needs: python
    subcommands:
      pip:
        subcommands: [list, show, freeze, check, tree]
      tree:
        also: [run, build, export]
      lock:
        forms:
          - {unless: [--check, --locked, --dry-run], why: rewrites uv.lock, instead: Add --check., unless_scratch: true}
    accepts: [uv pip list, uv tree --frozen, uv run --extra test pytest -q, uv run tools/count.py]
    refuses:
      uv sync: unlisted-program
      uv pip install a: unlisted-program
      uv run ruff check --fix: writing-form
      uv run -m pip install a: unlisted-program
  poetry:
    also: [pdm, pipenv, hatch]
    interpreter: true
    needs: python
    subcommands: [run, check, show, list, graph, build, test, env]
    accepts: [poetry run pytest -q, poetry check, hatch test]
    refuses: {poetry add a: unlisted-program, poetry run black .: writing-form}

  # node and its tools

  node:
    interpreter: true
    accepts: [node --test, node -e 'console.log(1)', node scripts/count.js]
    refuses: {node a.js > out: file-redirect}
  jest:
    also: [vitest, mocha, ava, tap, tsx, ts-node, tsc]
    interpreter: true
    needs: node
    accepts: [jest src, vitest run, tsc --noEmit]
    refuses: {jest > log: file-redirect}
  eslint:
    also: [prettier, biome, oxlint]
    interpreter: true
    needs: node
    forms:
      - *fix
      - {options: [-w], why: rewrites the files, instead: Use --check., unless_scratch: true}
    accepts: [eslint ., prettier --check .]
    refuses: {eslint --fix .: writing-form, prettier --write .: writing-form}
  npm:
    interpreter: true
    needs: node
    subcommands:
      test:
        also: [run, exec, ls, t, start, run-script, list, why, explain, query, root, prefix, bin, pack]
      pkg:
        also: [config]
        subcommands: [get]
    accepts: [npm test, npm run lint -- --quiet, npm -w api test, npm ls --depth 0, npm -v]
    refuses: {npm install: unlisted-program, npm exec -- eslint --fix .: writing-form}
  # Any other first operand of these is the name of a script or of a tool.
  pnpm:
    also: [yarn, bun, deno]
    interpreter: true
    needs: node
    forms:
      - operands: (workspace \S+ )?(install|i|ci|add|a|update|up|upgrade|remove|rm|uninstall|link|unlink|prune|dedupe|patch|init|create|dlx|publish|login|audit|outdated|view|self-update)( .*)?
        code: unlisted-program
        why: changes the project's packages, or needs the network
        instead: Ask the user to run it.
      - operands: fmt( .*)?
        unless: [--check]
        why: rewrites the files
        instead: Add --check.
        unless_scratch: true
      - *fix
    accepts: [pnpm -r test, pnpm --filter api lint, pnpm exec tsc, yarn jest, bun test, deno task check]
    refuses:
      pnpm add a: unlisted-program
      bun install: unlisted-program
      yarn eslint --fix .: writing-form
      deno fmt: writing-form
  npx:
    also: [bunx]
    interpreter: true
    needs: node
    accepts: [npx tsc --noEmit, npx --no-install jest -t adds, npx playwright test, bunx biome check]
    refuses:
      npx create-vite: unlisted-program
      npx cowsay@latest: unlisted-program
      npx prettier -w .: writing-form

  # Build systems and compilers

  make:
    also: [gmake, just, cmake, ctest, ninja, meson]
    interpreter: true
    needs: bash
    accepts: [make -j4 test && ./app, cmake -B build && cmake --build build && ctest --test-dir build]
    refuses: {make > log: file-redirect}
  mise:
    interpreter: true
    needs: bash
    subcommands: [run, exec, tasks, ls, current, which, r, x]
    accepts: [mise run test]
    refuses: {mise use node@26: unlisted-program}
  cc:
    also: [c++, gcc, g++, clang, clang++, clang-tidy, ar, ranlib, gcov, pkg-config, rustc, swiftc]
    interpreter: true
    accepts: [cc -fsanitize=address a.c -o a && ./a]
    refuses: {cc -E a.c > a.i: file-redirect}

  go:
    interpreter: true
    forms:
      - operands: (get|install|fmt|fix|generate|mod (tidy|vendor|init|download))(?!.* -diff)( .*)?
        why: changes files
        instead: Ask the user to run it. `gofmt -d .` shows what formatting would change.
        unless_scratch: true
    accepts: [go test ./..., go vet ./..., 'go build -o "$TMPDIR/app" .', go mod tidy -diff]
    refuses: {go get example.com/a: writing-form, go mod tidy: writing-form}
  gofmt:
    also: [golangci-lint, staticcheck]
    interpreter: true
    forms:
      - {options: [-w], why: rewrites the files, instead: Use -d to show the changes., unless_scratch: true}
      - *fix
    accepts: [gofmt -l ., golangci-lint run]
    refuses: {gofmt -w .: writing-form}

  rustfmt:
    interpreter: true
    needs: cargo
    forms:
      - {operands: .+, unless: [--check], why: rewrites the files, instead: Add --check., unless_scratch: true}
    accepts: [rustfmt --check src/main.rs]
    refuses: {rustfmt src/main.rs: writing-form}
  clang-format:
    interpreter: true
    forms:
      - {options: [-i], why: rewrites the files, instead: Use --dry-run., unless_scratch: true}
    accepts: [clang-format --dry-run a.c]
    refuses: {clang-format -i a.c: writing-form}
  cargo:
    interpreter: true
    forms:
      - {operands: '(\+\S+ )?fix( .*)?', why: rewrites the files, instead: Use `cargo check`., unless_scratch: true}
      - operands: (\+\S+ )?(add|remove|update|install|uninstall|publish|login|fetch)( .*)?
        why: changes files, or needs the network
        instead: Ask the user to run it.
      - operands: (\+\S+ )?fmt(?!.* --check)( .*)?
        unless: [--check]
        why: rewrites the files
        instead: Add --check.
        unless_scratch: true
      - *fix
    accepts: [cargo test, cargo clippy --all-targets, cargo fmt --check, cargo fmt --all -- --check]
    refuses: {cargo add serde: writing-form, cargo fmt: writing-form}

  java:
    also: [javac, javap, jar, mvn, gradle, kotlinc]
    interpreter: true
    accepts: [mvn -o -q test, ./gradlew --offline test, javac -d out A.java && java -cp out A]
    refuses: {mvn test > log: file-redirect}
  dotnet:
    interpreter: true
    forms:
      - operands: (add|remove|new|nuget|workload|tool (install|update|uninstall))( .*)?
        why: changes files, or needs the network
        instead: Ask the user to run it.
      - operands: format( .*)?
        unless: [--verify-no-changes]
        why: rewrites the files
        instead: Add --verify-no-changes.
        unless_scratch: true
    accepts: [dotnet test --no-restore, dotnet format --verify-no-changes]
    refuses: {dotnet add package A: writing-form, dotnet format: writing-form}
  swift:
    interpreter: true
    forms:
      - operands: package (update|resolve|init|add-\S+)( .*)?
        why: changes files, or needs the network
        instead: Ask the user to run it.
    accepts: [swift build, swift test --filter Parser]
    refuses: {swift package update: writing-form}

  # Ruby, PHP and Elixir

  ruby:
    interpreter: true
    forms:
      - {options: [-i], why: rewrites the files, instead: Leave it out., unless_scratch: true}
    accepts: [ruby -Ilib -Itest test/a_test.rb]
    refuses: {ruby -pi -e chomp a: writing-form}
  rake:
    also: [rspec, rails]
    interpreter: true
    needs: ruby
    accepts: [rake test, rspec spec/a_spec.rb]
    refuses: {rspec > log: file-redirect}
  rubocop:
    interpreter: true
    needs: ruby
    forms:
      - options: [-a, -A, -x, --autocorrect, --autocorrect-all, --fix-layout]
        why: rewrites the files
        instead: Leave it out, and the findings are printed.
        omit: true
        unless_scratch: true
    accepts: [rubocop lib]
    refuses: {rubocop -A: writing-form}
  bundle:
    interpreter: true
    needs: ruby
    subcommands: [exec, check, list, show, info, platform]
    accepts: [bundle exec rspec]
    refuses: {bundle install: unlisted-program, bundle exec rubocop -a: writing-form}
  php:
    also: [phpunit, phpstan]
    interpreter: true
    accepts: [php -l a.php, vendor/bin/phpunit]
    refuses: {php a.php > log: file-redirect}
  composer:
    interpreter: true
    needs: php
    forms:
      - operands: (install|i|update|u|upgrade|require|remove|create-project|global|self-update)( .*)?
        code: unlisted-program
        why: changes the project's packages, and needs the network
        instead: Ask the user to run it.
    accepts: [composer test, composer validate]
    refuses: {composer require a/b: unlisted-program}
  elixir:
    also: [mix, elixirc, erl]
    interpreter: true
    forms:
      - operands: (deps\.(get|update|unlock|clean)|hex\.\S+|local\.\S+|archive\.\S+)( .*)?
        code: unlisted-program
        why: changes the project's packages, or needs the network
        instead: Ask the user to run it.
      - operands: format( .*)?
        unless: [--check-formatted, --dry-run]
        why: rewrites the files
        instead: Add --check-formatted.
        unless_scratch: true
    accepts: [mix test, mix format --check-formatted]
    refuses: {mix deps.get: unlisted-program, mix format: writing-form}

  # Data, and other files

  nm:
    also: [objdump, readelf, shellcheck, actionlint, xmllint]
    interpreter: true
    accepts: [nm -D fast.so, readelf -d fast.so]
    refuses: {nm fast.so > symbols: file-redirect}
  sqlite3:
    also: [duckdb]
    interpreter: true
    accepts: ["sqlite3 -header app.db 'select * from users'", "duckdb -c 'from \"a.csv\"'"]
    refuses: {sqlite3 app.db .dump > a.sql: file-redirect}
  yq:
    interpreter: true
    forms:
      - options: [-i, --inplace, --in-place]
        why: rewrites the file
        instead: Leave it out, and the result is printed.
        omit: true
        unless_scratch: true
    accepts: [yq .name app.yaml]
    refuses: {yq -i .a=1 app.yaml: writing-form}
