"""Background loading of cohort and review files, with the mapping dialog where it is needed."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QWidget

from bayestrees.types import Progress
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.io.delimited import EncodingError
from traumasurv.cohorts.mapping import ColumnMapping, MappingNeededError, parse_mapping
from traumasurv.cohorts.reading import CohortFile
from traumasurv.cohorts.schema.overview import redact_mapping
from traumasurv.errors import InputError
from traumasurv.review.database import ReviewDatabase
from traumasurv.window.cohort.mapping_dialog import MappingDialog, ask_encoding
from traumasurv.window.dialogs import COHORT_FILE_FILTER, ask_open_path
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.session import Session

_SAVED_MAPPING_NOTICE = "These are your answers for the last file with the same headings."
_INJURIES_FILE_NOTICE = (
    "The review’s last export had its injuries in a second file. Choose the one for this export."
)


class CohortLoader(QObject):
    """Loads files into `session`. The open cohort is replaced only once the new one has been fully read."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.session, self.parent_widget = session, parent
        self.cohort_job, self.review_job = Job(self), Job(self)
        self.mapping_dialog: MappingDialog | None = None
        self.mapping = ColumnMapping()  # of the open cohort
        self._requested_path: Path | None = None  # the most recently requested file

    def ask_open_cohort(self, title: str = "Open cohort") -> None:
        """Ask for a cohort file in a dialog titled `title`, and load it."""
        if path := ask_open_path(self.parent_widget, title, COHORT_FILE_FILTER):
            self.open_cohort(path)

    def open_cohort(self, path: Path, mapping: ColumnMapping | None = None, encoding: str = "") -> None:
        """Load the cohort file at `path` in the background.

        Args:
            mapping: Defaults to the open review's. Without a review, the mapping last saved for the same
                headers is offered in the mapping dialog.
            encoding: If not empty, overrides the encoding of the mapping.
        """

        def on_success(file: CohortFile) -> None:
            if mapping is None and (saved_mapping := self._load_saved_mapping(file)):
                self._open_mapping_dialog(file, saved_mapping | override, None, _SAVED_MAPPING_NOTICE)
            elif review and review.settings.has_injury_file:
                self._open_mapping_dialog(
                    file, review.settings.mapping | override, None, _INJURIES_FILE_NOTICE
                )
            else:
                self._read_cohort(file, merged, None)

        def on_error(error: Exception) -> None:
            if not isinstance(error, EncodingError):
                self.cohort_job.failed.emit(describe_exception(error))
            elif selected_encoding := ask_encoding(self.parent_widget, error.reason):
                self.open_cohort(path, mapping, selected_encoding)

        self._requested_path, review = path, self.session.review
        mapping = mapping or (review.settings.mapping if review else None)
        override = ColumnMapping(encoding=encoding)
        merged = (mapping or ColumnMapping()) | override
        self.cohort_job.start(
            lambda progress: CohortFile.from_path(path, merged, progress), on_success, on_error
        )

    def open_review(self, path: Path) -> None:
        """Load the review file at `path` in the background, then read a cohort with its mapping.

        That cohort is the one being loaded, or else the open one, or else one that the user is asked for.
        """

        def on_success(review: ReviewDatabase) -> None:
            session = self.session
            session.set_review(review)
            if self._requested_path and (self.mapping_dialog or self.cohort_job.is_busy):
                if self.mapping_dialog:
                    self.mapping_dialog.reject()
                self.open_cohort(self._requested_path)
            elif not session.cohort_paths:
                self.ask_open_cohort("Open the export to review")
            elif (merged := review.settings.mapping | self.mapping) != self.mapping:
                self._reopen_file(merged, self._read_cohort)

        self.review_job.start(lambda _: ReviewDatabase.open(path), on_success)

    def edit_mapping(self) -> None:
        """Show the mapping dialog for the open cohort file."""
        self._reopen_file(self.mapping, self._open_mapping_dialog)

    def _reopen_file(
        self, mapping: ColumnMapping, on_opened: Callable[[CohortFile, ColumnMapping, Path | None], object]
    ) -> None:
        path, *other_paths = self.session.cohort_paths
        self._requested_path, injuries_path = path, next(iter(other_paths), None)
        self.cohort_job.start(
            lambda progress: CohortFile.from_path(path, mapping, progress),
            lambda file: on_opened(file, mapping, injuries_path),
        )

    def _read_cohort(self, file: CohortFile, mapping: ColumnMapping, injuries_path: Path | None) -> None:
        def parse_cohort(progress: Progress) -> tuple[Cohort, ColumnMapping]:
            cohort = file.to_cohort(mapping, injuries_path, progress)
            return cohort, redact_mapping(mapping, file.raw_columns, cohort.roles)

        def on_success(result: tuple[Cohort, ColumnMapping]) -> None:
            cohort, redacted = result
            self.mapping, self.session.mapping = mapping, redacted
            if redacted == ColumnMapping():
                self.session.settings.remove(_compute_settings_key(file))
            else:
                self.session.settings.setValue(_compute_settings_key(file), redacted.to_json())
            self.session.set_cohort(cohort, *filter(None, [file.path, injuries_path]))
            if review := self.session.review:
                with self.session.report_input_errors():
                    review.update_mapping(redacted, file.raw_columns, injuries_path is not None)

        def on_error(error: Exception) -> None:
            notice = "" if isinstance(error, MappingNeededError) else describe_exception(error)
            self._open_mapping_dialog(file, mapping, injuries_path, notice)

        self.cohort_job.start(parse_cohort, on_success, on_error)

    def _load_saved_mapping(self, file: CohortFile) -> ColumnMapping | None:
        mapping_json = str(self.session.settings.value(_compute_settings_key(file), ""))
        with suppress(InputError):
            return parse_mapping(mapping_json, "The last mapping")
        return None

    def _open_mapping_dialog(
        self, file: CohortFile, mapping: ColumnMapping, injuries_path: Path | None, notice: str = ""
    ) -> None:
        predictors = [
            predictor.label
            for model in self.session.models
            for predictor in get_custom_predictors(model.inputs).values()
        ]
        dialog = self.mapping_dialog = MappingDialog(
            file, mapping, injuries_path, predictors, self.session.theme, self.parent_widget
        )
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.accepted.connect(
            lambda: self._read_cohort(dialog.cohort_file, dialog.resolved_mapping, dialog.injuries_path)
        )
        dialog.finished.connect(lambda: setattr(self, "mapping_dialog", None))
        dialog.open()
        dialog.pending_notice = notice


def _compute_settings_key(file: CohortFile) -> str:
    """Return the settings key for the mapping of `file`: a hash of its headers, ignoring order and case."""
    headers = "\n".join(sorted(map(normalize_cell, file.raw_columns)))
    return f"mappings/{hashlib.sha256(headers.encode()).hexdigest()[:32]}"
