"""What results share: a page for a notebook or a browser, and files."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from nncontrol.files import Content, to_json, write_files
from nncontrol.reports import html
from nncontrol.reports.figures import png

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(ABC):
    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def summary(self) -> dict[str, Any]: ...

    @abstractmethod
    def plot(self) -> "Figure": ...

    @abstractmethod
    def _parts(self, picture: "html.Part") -> list["html.Part"]: ...

    def _repr_html_(self) -> str:
        return html.fragment(self.title, self._parts(self.plot()))

    def files(self, names: tuple[str, ...]) -> dict[str, Content]:
        """Under these names: its summary as JSON, its plot, and a page with both."""
        picture = png(self.plot())
        contents = to_json(self.summary()), picture, html.page(self.title, self._parts(picture))
        return dict(zip(names, contents, strict=True))


class SavableReport(Report):
    FILES: ClassVar[tuple[str, str, str]]

    def save(self, folder: str | Path) -> None:
        write_files(Path(folder), self.files(self.FILES))
