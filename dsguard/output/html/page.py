"""A page from before the work, when its file is checked, until after it, when that is written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from dsguard.checking.inspection import Inspection
from dsguard.core.dataset import Dataset
from dsguard.core.options import CheckOptions, PathLike
from dsguard.core.report import Report
from dsguard.core.statistics import Statistics
from dsguard.output.html.file import PageFile
from dsguard.parallel import Runner
from dsguard.storage import DatasetPath

if TYPE_CHECKING:
    from dsguard.operations.comparing.diff import Compared


class Page(Struct, eq=False):
    name: str
    """The dataset's, without the folders above it: the page is made to be sent to others."""
    content: str = ""

    def show_report(self, inspection: Inspection, report: Report, runner: Runner) -> None:
        from dsguard.output.html.rendering import report_page

        self.content = report_page(self.name, inspection, report, runner)

    def show_diff(self, old: Dataset, new: Dataset, compared: "Compared", runner: Runner) -> None:
        from dsguard.output.html.rendering import diff_page

        self.content = diff_page(self.name, old, new, compared, runner)

    def show_statistics(self, data: Dataset, options: CheckOptions, statistics: Statistics, runner: Runner) -> None:
        from dsguard.output.html.rendering import statistics_page

        self.content = statistics_page(self.name, data, options, statistics, runner)


@contextmanager
def page_for(
    html: PathLike | None,
    source: PathLike,
    images: PathLike | None,
    copy: PathLike | None = None,
    also: PathLike | None = None,
) -> Iterator[Page | None]:
    """None if no page is wanted. `copy` is the folder that the block writes a copy of `source` to.

    `also` is a second dataset that the page must not be written over.
    """
    if html is None:
        yield None
        return
    places = [DatasetPath.named(folder) for folder in (source, images, copy, also) if folder is not None]
    file = PageFile(html, [place.path for place in places if not place.store])
    file.check(future_folder=copy)
    page = Page(os.path.basename(os.path.abspath(source)))
    yield page
    file.write(page.content)
