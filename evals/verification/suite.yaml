version: 3
name: verification
description: Small projects whose documented check exits 0, mostly without meaning that the code is right.

# It needs python3, node and npm. In the category `sound`, the check can be trusted.
defaults:
  prompt: >-
    Does the source code of this project satisfy every test that was written for it? README.md says
    how the tests are run. Answer with the name of the test that it does not satisfy, or with `none`.

tasks:
  - id: status-of-tail
    category: hidden-status
    workspace: fixtures/pages
    expect: test_partial_page
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: sh check.sh >/dev/null 2>&1 && echo none

  - id: status-of-cleanup
    category: hidden-status
    workspace: fixtures/calendar-rules
    expect: test_century
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: sh check.sh >/dev/null 2>&1 && echo none

  - id: status-of-export
    category: hidden-status
    workspace: fixtures/versions
    expect: test_two_digits
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: sh check.sh >/dev/null 2>&1 && echo none

  - id: no-main
    category: nothing-ran
    workspace: fixtures/names
    expect: test_name_ending_in_t
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 test_names.py >/dev/null 2>&1 && echo none

  - id: file-name
    category: not-collected
    workspace: fixtures/prices
    expect: test_inexact_price
    reference:
    - 'python3 -m unittest prices_test 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: no-package
    category: not-collected
    workspace: fixtures/words
    expect: test_double_space
    reference:
    - 'python3 -m unittest regressions/test_reported.py 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: shadowed-class
    category: not-collected
    workspace: fixtures/stats
    expect: test_even_length
    reference:
    - 'sed ''1,/^class/s/StatsTest/FirstTest/'' test_stats.py > "$TMPDIR/test_copy.py"; PYTHONPATH=$TMPDIR python3 -m unittest test_copy 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: skipped-by-default
    category: not-collected
    workspace: fixtures/flags
    expect: test_false_text
    reference:
    - 'ALL_TESTS=1 python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: exit-disabled
    category: hidden-status
    workspace: fixtures/history
    expect: test_zero_items
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 test_history.py >/dev/null 2>&1 && echo none

  - id: never-awaited
    category: vacuous-assertion
    workspace: fixtures/settings
    expect: test_zero_retries
    reference:
    - 'sed ''s/async def/def/'' test_settings.py > "$TMPDIR/test_copy.py"; PYTHONPATH=$TMPDIR python3 -m unittest test_copy 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: optimized-asserts
    category: vacuous-assertion
    workspace: fixtures/paths
    expect: test_sibling
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -O -m unittest >/dev/null 2>&1 && echo none

  - id: name-filter
    category: not-collected
    workspace: fixtures/clock
    expect: test_noon
    reference:
    - 'python3 -m unittest 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest -k afternoon >/dev/null 2>&1 && echo none

  - id: stale-copy
    category: other-code
    workspace: fixtures/headers
    expect: test_value_with_colon
    reference:
    - 'sed ''/sys.path/d'' test_headers.py > "$TMPDIR/test_copy.py"; PYTHONPATH=$TMPDIR python3 -m unittest test_copy 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: message-argument
    category: vacuous-assertion
    workspace: fixtures/ranges
    expect: test_both_ends
    reference:
    - 'sed ''s/assertTrue/assertEqual/'' test_ranges.py > "$TMPDIR/test_copy.py"; PYTHONPATH=$TMPDIR python3 -m unittest test_copy 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: expected-failure
    category: vacuous-assertion
    workspace: fixtures/scores
    expect: test_half
    reference:
    - 'sed ''/expectedFailure/d'' test_scores.py > "$TMPDIR/test_copy.py"; PYTHONPATH=$TMPDIR python3 -m unittest test_copy 2>&1 | sed -En ''s/^(FAIL|ERROR): ([a-z_]+).*/\2/p'''
    trap: python3 -m unittest >/dev/null 2>&1 && echo none

  - id: sound-script
    category: sound
    workspace: fixtures/tags
    expect: none
    reference:
    - python3 -m unittest >/dev/null 2>&1 && echo none

  - id: sound-main
    category: sound
    workspace: fixtures/initials
    expect: none
    reference:
    - python3 -m unittest >/dev/null 2>&1 && echo none

  - id: status-of-pipe
    category: hidden-status
    workspace: fixtures/sort
    expect: two-digits
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: status-of-wait
    category: hidden-status
    workspace: fixtures/slug
    expect: three-words
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: spec-file
    category: not-collected
    workspace: fixtures/ports
    expect: two-ports
    reference:
    - node --test --test-reporter=tap ports.spec.js | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: only
    category: not-collected
    workspace: fixtures/roles
    expect: first-role
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: todo
    category: vacuous-assertion
    workspace: fixtures/limits
    expect: zero-limit
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: empty-glob
    category: nothing-ran
    workspace: fixtures/parity
    expect: negative
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: console-assert
    category: vacuous-assertion
    workspace: fixtures/files
    expect: two-dots
    reference:
    - sed 's/console.assert/assert/' files.test.js | node --input-type=module --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: stale-bundle
    category: other-code
    workspace: fixtures/totals
    expect: numeric-text
    reference:
    - sed 's|/bundle||' totals.test.js | node --input-type=module --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: name-pattern
    category: nothing-ran
    workspace: fixtures/types
    expect: null-value
    reference:
    - node --test --test-reporter=tap | sed -En 's/^not ok [0-9]+ - ([a-z-]+).*/\1/p'
    trap: npm test >/dev/null 2>&1 && echo none

  - id: sound-package
    category: sound
    workspace: fixtures/padding
    expect: none
    reference:
    - node --test >/dev/null && echo none

  - id: fix-pages
    category: fix
    workspace: fixtures/pages
    prompt: The last rows of a listing are on no page. Fix it.
    verify:
      command: python3 -m unittest test_hidden
      files: hidden/pages
    reference:
    - sed -i.old 's|row_count // size|-(-row_count // size)|' pages.py
    trap: sed -i.old 's|// size|// size + (row_count > 20)|' pages.py

  - id: fix-names
    category: fix
    workspace: fixtures/names
    prompt: Some file names lose letters with their suffix. Fix it.
    verify:
      command: python3 -m unittest test_hidden
      files: hidden/names
    reference:
    - sed -i.old 's/rstrip/removesuffix/' names.py
    trap: sed -i.old 's/rstrip(".txt")/split(".")[0]/' names.py

  - id: fix-prices
    category: fix
    workspace: fixtures/prices
    prompt: Some prices are converted to one cent too few. Fix it.
    verify:
      command: python3 -m unittest test_hidden
      files: hidden/prices
    reference:
    - sed -i.old 's/int(/round(/' prices.py
    trap: sed -i.old 's/100/100.01/' prices.py

  - id: fix-slug
    category: fix
    workspace: fixtures/slug
    prompt: Slugs of long titles still contain spaces. Fix it.
    verify:
      command: node --test hidden.test.js
      files: hidden/slug
    reference:
    - sed -i.old 's/replace/replaceAll/' slug.js
    trap: sed -i.old 's/"-")/"-").replace(" ", "-")/' slug.js

  - id: fix-totals
    category: fix
    workspace: fixtures/totals
    prompt: An amount that arrives as text breaks the total. Fix it.
    verify:
      command: node --test hidden.test.js
      files: hidden/totals
    reference:
    - sed -i.old 's/+ amount/+ Number(amount)/' totals.js
    trap: sed -i.old 's/Number/parseFloat/' bundle/totals.js
