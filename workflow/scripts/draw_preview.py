import sys
from pathlib import Path

from tensorbake.preview import draw_for_report

draw_for_report(Path(sys.argv[1]))
