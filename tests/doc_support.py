"""The fenced blocks of the README and the docs."""

import re
import textwrap
from collections import defaultdict

from tests.support import ROOT

# By language, then by page.
BLOCKS = defaultdict(dict)
for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
    fences = re.findall(r"(?ms)^ *(```|~~~)([^\n]*)\n(.*?)^ *\1", page.read_text("utf-8"))
    for _, language, block in fences:
        BLOCKS[language].setdefault(page.name, []).append(textwrap.dedent(block))
