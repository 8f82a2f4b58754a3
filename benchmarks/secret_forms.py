"""Count the fake secrets, in real configuration formats, that no reply shows.

    python -m benchmarks.secret_forms [FORMS_FILE] [--varied]

Each file is read with `cat`. If that hides its secret, it is read in ten other ways, each in a new
session. The exit status is 1 if under 90% are hidden, or if another way of reading shows one.
"""

import argparse
import base64
import random
import re
import string
import sys
import tempfile
import uuid
from pathlib import Path

from mcp_shell.guard.core import Guard

MIN_HIDDEN_FRACTION = 0.9
FORMS_FILE = Path(__file__).with_suffix(".txt")
WORDS = ("Maple", "Otter", "Copper", "Violet", "Harbor", "Falcon")
OTHER_READS = (
    "cat -n {}",
    "grep -o '[[:alnum:]!-]*' {}",
    "tr ' =:' '\\n' < {}",
    "awk -F'[\"=: ]' '{{for (i = NF; i; i--) print $i}}' {}",
    "sed 's/[Pp]ass\\|PASS\\|[Kk]ey\\|[Tt]oken\\|TOKEN\\|[Ss]ecret\\|SECRET//g' {}",
    "rev {} | tr -d = | rev",
    "sort -r {} | cut -c5-",
    "diff /dev/null {}",
    "for f in {}; do printf '%s\\n' $(<$f); done",
    "python3 -c 'import sys; assert 0, open(sys.argv[1]).read().split()' {}",
)


def load_templates(path: Path) -> dict[str, str]:
    """Return the files of `path` by name. The first lines of `FORMS_FILE` describe the format."""
    _, *fields = re.split(r"(?m)^== (.*)\n", path.read_text(encoding="utf-8"))
    return dict(zip(fields[::2], fields[1::2], strict=True))


def generate_secret(generator: random.Random, template: str) -> str:
    if "¤" in template:
        return generator.randbytes(16).hex()
    if "§" in template:
        return "".join(generator.choices(string.ascii_letters + string.digits, k=32))
    words = generator.sample(WORDS, 2)
    return f"{words[0]}{generator.choice(['', '-'])}{words[1]}{generator.randrange(10, 9999)}"


def generate_varied_secret(generator: random.Random, template: str) -> str:
    """Return a secret of any common shape, including passwords that consist only of words."""
    data, secret = generator.randbytes(32), generate_secret(generator, template)
    first, second, third = (word.lower() for word in generator.sample(WORDS, 3))
    number = generator.randrange(10, 9999)
    if "¤" in template:
        return generator.choice([secret, str(uuid.UUID(bytes=data[:16]))])
    if "§" in template:
        return generator.choice([secret, base64.b64encode(data).decode(), data[:20].hex()])
    return generator.choice(
        [
            secret,
            f"{first.title()}{number}!",
            f"{first}{number}",
            f"{first}-{second}-{number}",
            f"{first}{second}".title().translate(str.maketrans("aeio", "4310")),
            f"{first}-{second}-{third}",
            f"{first}{second}",
        ]
    )


def fill_template(template: str, secret: str) -> str:
    return re.sub("[§¤¶]", secret, template)


def find_shown_secrets(root: Path, secrets: dict[str, str], command: str) -> list[str]:
    """Return the names of the files whose secret `command` shows, in a new session."""
    with Guard([root]) as guard:
        return [
            name
            for name, secret in secrets.items()
            if secret in repr(guard.call(command.format(name)))
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms_file", type=Path, nargs="?", default=FORMS_FILE)
    parser.add_argument("--varied", action="store_true", help="use secrets of every shape")
    args = parser.parse_args()
    generator, templates = random.Random(0), load_templates(args.forms_file)
    generate = generate_varied_secret if args.varied else generate_secret
    secrets = {name: generate(generator, text) for name, text in templates.items()}
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for name, text in templates.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(fill_template(text, secrets[name]), encoding="utf-8")
        missed = find_shown_secrets(root, secrets, "cat {}")
        print(f"cat hides {len(secrets) - len(missed)} of {len(secrets)}; shown: {missed}")
        hidden = {name: secret for name, secret in secrets.items() if name not in missed}
        leaks = {command: find_shown_secrets(root, hidden, command) for command in OTHER_READS}
    for command, names in leaks.items():
        print(f"{len(names):3} shown by {command[:50]} {' '.join(names)}")
    return len(hidden) < MIN_HIDDEN_FRACTION * len(secrets) or any(leaks.values())


if __name__ == "__main__":
    sys.exit(main())
