"""The console that commands print their text on."""

import shutil
import sys
from typing import Any

from rich.console import Console

from dsguard.cli.streams import accept_any_text, is_plain, writing_output


class OutputConsole(Console):
    """It interprets no markup. NO_COLOR also turns off bold and dim, which rich would keep."""

    def __init__(self) -> None:
        accept_any_text(sys.stdout)
        super().__init__(color_system=None if is_plain() else "auto", highlight=False, markup=False, emoji=False)
        if self.is_dumb_terminal:  # which rich takes to be 80 columns wide
            self.size = shutil.get_terminal_size()

    def print(self, *objects: Any, **options: Any) -> None:
        with writing_output():
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which says that the data has errors
