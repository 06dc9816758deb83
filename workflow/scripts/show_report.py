import sys
from pathlib import Path

from tensorbake.evaluation.finished import draw_page

draw_page(Path(sys.argv[1]))
