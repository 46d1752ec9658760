"""The main window: view tabs, model selector, status bar and file opening."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from PySide6.QtCore import QByteArray, QSize, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QPaintEvent
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QMainWindow,
    QProgressBar,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from bayestrees.jit.compile_events import watch_compiler
from bayestrees.types import Progress
from traumasurv import INTENDED_USE
from traumasurv.window import dialogs
from traumasurv.window.context_menus import install_context_menus
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.menus import add_menus
from traumasurv.window.model_selector import ModelSelector
from traumasurv.window.patient.view import PatientView
from traumasurv.window.session import REVIEW_SUFFIX, Session
from traumasurv.window.widgets import apply_theme, create_label, load_window_icon

if TYPE_CHECKING:
    from traumasurv.cohorts.cohort import Cohort
    from traumasurv.window.cohort.view import CohortView

INDICATOR_HIDE_DELAY_MS = 700  # bridges the gap between consecutive kernel compilations
WINDOW_FRAME_SIZE = QSize(16, 48)  # pixels reserved for the borders and the title bar


class CompileIndicator(QWidget):
    """Status bar progress indicator, visible while kernels are JIT-compiled on a first run."""

    _compiling_changed = Signal(bool)  # may be emitted from any thread

    def __init__(self) -> None:
        super().__init__()
        self._step_count = 0
        self.status_label = create_label(role="small")
        progress_bar = QProgressBar(minimum=0, maximum=0)
        progress_bar.setAccessibleName("Preparing the calculations")
        progress_bar.setFixedSize(80, 12)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(6, 0, 0, 0)
        layout.addWidget(progress_bar)
        layout.addWidget(self.status_label)
        self.hide()
        self._hide_timer = QTimer(self, singleShot=True, interval=INDICATOR_HIDE_DELAY_MS)
        self._hide_timer.timeout.connect(self.hide)
        self._compiling_changed.connect(self._on_compiling_changed)
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(watch_compiler(self._compiling_changed.emit))

    def stop_watching(self) -> None:
        self._exit_stack.close()
        self._hide_timer.stop()

    def _on_compiling_changed(self, is_compiling: bool) -> None:
        if is_compiling:
            self._step_count += 1
            self._hide_timer.stop()
            self.status_label.setText(f"Preparing calculations, on first use only: step {self._step_count}")
            self.show()
        elif self.isVisible():
            self._hide_timer.start()


class UnsavedWorkSource(Protocol):
    """Protocol that any descendant widget can implement to request confirmation before quitting."""

    def describe_unsaved_work(self) -> list[str]:
        """Return one sentence for each item that quitting would discard."""


class MainWindow(QMainWindow):
    """The top-level window. After its first paint it loads the models and demo cohort in the background."""

    def __init__(self) -> None:
        super().__init__()
        self.session = session = Session(self)
        self.setWindowTitle(dialogs.WINDOW_TITLE)
        self.setWindowIcon(load_window_icon())
        install_context_menus(self)
        self.setAcceptDrops(True)
        self._apply_theme()
        self._has_painted = self._is_force_closing = False
        self._demo_job = Job(self)
        self._view_factories: dict[str, Callable[[], QWidget]] = {}
        self._views: dict[str, QWidget] = {}

        self.patient_view = PatientView(session)
        self.model_selector = ModelSelector(session)
        self.tabs = self._create_tabs()
        self.setCentralWidget(self.tabs)
        self.add_view("Patient", lambda: self.patient_view)
        self.add_view("Cohort", self._create_cohort_view)
        self.add_view("Model", self._create_model_view)

        add_menus(self, self)
        self.compile_indicator = CompileIndicator()
        self.statusBar().addWidget(self.compile_indicator)
        self.statusBar().addPermanentWidget(create_label(INTENDED_USE, "muted"))
        self._connect_signals()
        self.resize((self.screen().availableSize() - WINDOW_FRAME_SIZE).boundedTo(QSize(1360, 820)))
        self.restoreGeometry(QByteArray.fromBase64(str(session.settings.value("geometry", "")).encode()))
        self.patient_view.form.focus_first_editor()

    @property
    def is_ready(self) -> bool:
        """Whether models and a cohort have loaded."""
        return bool(self.session.models) and self.session.cohort is not None

    def add_view(self, title: str, factory: Callable[[], QWidget]) -> None:
        """Add a tab named `title`, whose widget `factory` creates when the tab is first shown."""
        page = QWidget()
        QVBoxLayout(page).setContentsMargins(0, 0, 0, 0)
        self._view_factories[title] = factory
        self.tabs.addTab(page, title)

    def show_view(self, title: str) -> QWidget:
        """Switch to the tab named `title` and return its widget."""
        self.tabs.setCurrentIndex(list(self._view_factories).index(title))
        return self._views[title]

    def open_file(self, path: Path) -> None:
        """Open `path` as a saved patient, model, review or cohort, according to its suffix."""
        if path.suffix.lower() == ".json":
            self.show_view("Patient")
            self.patient_view.open_patient(path)
        elif path.suffix.lower() == ".pkl":
            self.session.select_model(path)
        elif path.suffix.lower() == REVIEW_SUFFIX:
            self.open_review(path)
        else:
            self.open_cohort(path)

    def open_cohort(self, path: Path) -> None:
        """Switch to the Cohort view and load the cohort file at `path`."""
        cast("CohortView", self.show_view("Cohort")).loader.open_cohort(path)

    def open_review(self, path: Path) -> None:
        """Switch to the Cohort view and load the review file at `path`."""
        cast("CohortView", self.show_view("Cohort")).loader.open_review(path)

    def show_error(self, error_type: type[BaseException], error: BaseException, traceback: object) -> None:
        """Show `error` in a message box. The signature is that of `sys.excepthook`."""
        self.session.error_occurred.emit(describe_exception(error))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._has_painted:
            self._has_painted = True
            QTimer.singleShot(0, self, lambda: self.session.select_model(self.session.model_choice))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                event.acceptProposedAction()
                self.open_file(Path(url.toLocalFile()))

    def force_close(self) -> None:
        """Close without confirming that unsaved work is discarded."""
        self._is_force_closing = True
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        sources = [child for child in self.findChildren(QWidget) if hasattr(child, "describe_unsaved_work")]
        unsaved = [
            line for source in sources for line in cast(UnsavedWorkSource, source).describe_unsaved_work()
        ]
        if unsaved and not self._is_force_closing:
            event.ignore()
            dialogs.confirm_discard(self, unsaved, self.force_close)
            return
        self.session.settings.setValue("geometry", bytes(self.saveGeometry().toBase64().data()).decode())
        self.session.settings.sync()
        self.statusBar().clearMessage()
        self.compile_indicator.stop_watching()
        self.hide()
        for dialog in self.findChildren(QDialog):  # a detached dialog would keep the program running
            dialog.hide()
        for job in self.findChildren(Job):
            job.close()
        super().closeEvent(event)

    def _create_tabs(self) -> QTabWidget:
        corner = QWidget()
        layout = QHBoxLayout(corner)
        layout.setContentsMargins(0, 0, 10, 0)
        label = create_label("&Model")
        label.setBuddy(self.model_selector)
        layout.addWidget(label)
        layout.addWidget(self.model_selector)
        tabs = QTabWidget()
        tabs.setObjectName("views")
        tabs.setAccessibleName("Views")
        tabs.tabBar().setAccessibleName("Views")
        tabs.setCornerWidget(corner)
        tabs.currentChanged.connect(self._build_view)
        return tabs

    def _connect_signals(self) -> None:
        session = self.session
        session.theme_changed.connect(self._apply_theme)
        QGuiApplication.styleHints().colorSchemeChanged.connect(session.theme_changed)
        session.error_occurred.connect(lambda message: dialogs.show_message(self, message))
        session.models_changed.connect(self._load_demo_cohort)
        session.row_requested.connect(self._raise_patient_view)
        session.review_changed.connect(self._update_title)
        self._demo_job.failed.connect(session.error_occurred)
        self.patient_view.status_posted.connect(lambda message: self.statusBar().showMessage(message, 6000))

    def _raise_patient_view(self) -> None:
        self.show_view("Patient")
        dialogs.raise_window(self)

    def _update_title(self) -> None:
        review, title = self.session.review, dialogs.WINDOW_TITLE
        self.setWindowTitle(f"{review.path.name} - {title}" if review else title)

    def _build_view(self, index: int) -> None:
        title, page = self.tabs.tabText(index), self.tabs.widget(index)
        if title not in self._views and page and (layout := page.layout()):
            self._views[title] = self._view_factories[title]()
            layout.addWidget(self._views[title])

    def _create_cohort_view(self) -> QWidget:
        from traumasurv.window.cohort.view import CohortView

        return CohortView(self.session)

    def _create_model_view(self) -> QWidget:
        from traumasurv.window.model.view import ModelView

        return ModelView(self.session)

    def _apply_theme(self) -> None:
        apply_theme(self, self.session.theme)

    def _load_demo_cohort(self) -> None:
        def read_cohort(progress: Progress) -> Cohort:
            from traumasurv.cohorts.simulation import load_demo_cohort

            return load_demo_cohort()

        def on_success(cohort: Cohort) -> None:
            if self.session.cohort is None:
                self.session.set_cohort(cohort)

        if self.session.cohort is None and not self._demo_job.is_busy:
            self._demo_job.start(read_cohort, on_success)
