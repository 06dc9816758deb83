"""Record the digests that the real libraries give, which `test_exactness.py` holds our steps to.

    PYTHONPATH=src:tests ENV/bin/python -m exactness.record TOPIC...

A topic is a file in claims/, whose docstring says what ENV must have. It names the modules that it
needs, with the start of their versions, in `NEEDS`, and yields each `Claim` from `claims()`. To
guard a new step, add a claim or a topic, and record it. No step of ours runs here.
"""

import importlib.metadata
import json
import sys

from exactness.support import digest_of, digests_file, load, topics


def version_of(name):
    """A package that was installed without what it depends on cannot be imported."""
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return str(importlib.import_module(name).__version__)


def record(topic):
    module = load(topic)
    versions = {name: version_of(name) for name in module.NEEDS}
    for name, start in module.NEEDS.items():
        if not versions[name].startswith(start):
            sys.exit(f"{topic} needs {name} {start}, not {versions[name]}")
    digests = {claim.name: digest_of(claim, claim.real) for claim in module.claims()}
    text = json.dumps({"made_with": versions, "digests": digests}, indent=1)
    digests_file(topic).write_text(text + "\n")
    print(f"{topic}: {len(digests)} digests")


if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(topics()):
        sys.exit(f"{__doc__}\nTopics: {', '.join(topics())}")
    for topic in sys.argv[1:]:
        record(topic)
