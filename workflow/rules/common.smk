# What all rules share. The logic lives in the typed library, behind `session`.
#
# Every job makes one small file under `<bookkeeping>`, which is `results/.tensorbake` by default.
# The wildcard `job` is a fingerprint of the job's inputs, followed by a count of attempts. A stale
# job gets a name that does not exist yet, so Snakemake runs it.
#
# Never mark an input `ancient()`. If the job that reads it is forced, as it is after a kill,
# Snakemake skips the stale jobs before it and still reports success.

import shlex
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

try:
    from tensorbake.driver.session import Session
except ModuleNotFoundError as error:
    project = Path(str(workflow.current_basedir)).parents[1]
    install = shlex.join([sys.executable, "-m", "pip", "install", "-e", str(project)])
    sys.exit(
        f"error: planning needs `{error.name}` beside Snakemake. Run:\n  {install}"
    )

session = Session(workflow, config)

generating = session.stage("demo")
decoding = session.stage("pixels")
screening = session.stage("screens")
emitting = session.stage("receipts")
publishing = session.stage("published")


pathvars:
    bookkeeping=session.state,


wildcard_constraints:
    target=r"[\w.-]+",
    job=r"[0-9a-f]+-\d+",


onstart:
    session.start()


onsuccess:
    session.finish()


onerror:
    session.finish()
