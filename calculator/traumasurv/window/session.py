"""State shared by the views: selected models, open cohort and review, and persistent settings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QSettings, Qt, Signal
from PySide6.QtGui import QGuiApplication

from bayestrees.types import Progress
from traumasurv.charts.base import DARK_THEME, LIGHT_THEME, Theme
from traumasurv.clinical.inputs import ModelInputs
from traumasurv.clinical.scores import TRISS_SETS
from traumasurv.errors import InputError
from traumasurv.model.registry import SHIPPED_MODELS
from traumasurv.window.jobs import Job, describe_exception

if TYPE_CHECKING:  # these import numba and pandas, which are loaded only after the first paint
    from traumasurv.cohorts.cohort import Cohort
    from traumasurv.cohorts.mapping import ColumnMapping
    from traumasurv.model.survival import SurvivalModel
    from traumasurv.review.database import ReviewDatabase

ALL_POPULATIONS = ""  # the default `model_choice`, until the user selects a population
SETTING_CHOICES: dict[str, Sequence[str | float]] = {  # the first value is the default
    "triss_set": tuple(TRISS_SETS),
    "level": (0.95, 0.9, 0.8, 0.99),
    "theme": ("system", "light", "dark"),
}
MAX_RECENT_FILES = 8
REVIEW_SUFFIX = ".review"


class Session(QObject):
    """Shared application state. `settings` stores options and file paths, never patient data."""

    models_changed = Signal()
    cohort_changed = Signal()
    review_changed = Signal()
    settings_changed = Signal()  # the TRISS set or the interval level
    theme_changed = Signal()
    row_requested = Signal(int)  # emit a cohort row index to open that patient in the Patient view
    error_occurred = Signal(str)  # emit a message to show it as an error

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.settings = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "trauma-survival", "settings", self
        )
        # ALL_POPULATIONS, the name of a shipped model, or a path
        self.model_choice = str(self.settings.value("model", ALL_POPULATIONS))
        self.models: tuple[SurvivalModel, ...] = ()  # empty until the first load completes
        self.shipped_models: dict[str, SurvivalModel] = {}
        self.cohort: Cohort | None = None
        self.cohort_paths: tuple[Path, ...] = ()  # source files, which no output may overwrite
        self.mapping: ColumnMapping | None = None  # the cohort's mapping, with patient data redacted
        self.custom_period: tuple[str, str] | None = None  # the dates typed for the cohort's last audit
        self.review: ReviewDatabase | None = None
        self.load_job = Job(self)
        self.has_load_failed = False  # not even the shipped models could be loaded

    @property
    def model(self) -> SurvivalModel | None:
        """The selected model, or None unless exactly one is selected."""
        return self.models[0] if len(self.models) == 1 else None

    @property
    def inputs(self) -> ModelInputs:
        """The union of the inputs of the selected models."""
        return {name: model_input for model in self.models for name, model_input in model.inputs.items()}

    def select_model(self, choice: str | Path) -> None:
        """Load `choice` in the background, then emit `models_changed`.

        `choice` is ALL_POPULATIONS, the name of a shipped model, or a path. On failure the current selection
        is kept; if there is none, ALL_POPULATIONS is loaded.
        """
        name = str(choice.resolve()) if isinstance(choice, Path) else choice

        def on_success(loaded: tuple[dict[str, SurvivalModel], tuple[SurvivalModel, ...]]) -> None:
            self.shipped_models, self.models = loaded
            self.model_choice = name
            self.settings.setValue("model", name)
            self.models_changed.emit()

        def on_error(error: Exception) -> None:
            if not self.models and name != ALL_POPULATIONS:
                self.select_model(ALL_POPULATIONS)
            self.has_load_failed = not self.models and name == ALL_POPULATIONS
            self.models_changed.emit()
            self.error_occurred.emit(describe_exception(error))

        self.load_job.start(
            lambda progress: _load_models(name, self.shipped_models, progress), on_success, on_error
        )

    def get_model_color(self, index: int) -> str:
        """Return the series color of `models[index]`."""
        return self.theme.series[index]

    @contextmanager
    def report_input_errors(self) -> Iterator[None]:
        """Catch InputError and emit its message through `error_occurred`."""
        try:
            yield
        except InputError as error:
            self.error_occurred.emit(describe_exception(error))

    def set_cohort(self, cohort: Cohort, *paths: Path) -> None:
        """Make `cohort` the open cohort. `paths` are its source files, with the main file first."""
        self.cohort, self.cohort_paths, self.custom_period = cohort, paths, None
        if paths:
            self.add_recent_file(paths[0])
        self.cohort_changed.emit()

    def set_review(self, review: ReviewDatabase | None) -> None:
        """Make `review` the open review and apply its TRISS set. None closes the open review."""
        self.review = review
        if review:
            self.add_recent_file(review.path)
            if review.settings.audit_defaults.triss_set != self.triss_set:
                self.set_option("triss_set", review.settings.audit_defaults.triss_set)
        self.review_changed.emit()

    @property
    def triss_set(self) -> str:
        return str(self.get_option("triss_set"))

    @property
    def level(self) -> float:
        return float(self.get_option("level"))

    @property
    def theme(self) -> Theme:
        is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        system_theme = DARK_THEME if is_system_dark else LIGHT_THEME
        return {"light": LIGHT_THEME, "dark": DARK_THEME}.get(str(self.get_option("theme")), system_theme)

    def get_option(self, name: str) -> str | float:
        """Return the stored value of `name`, a key of SETTING_CHOICES, or its default if none is valid."""
        stored, choices = str(self.settings.value(name)), SETTING_CHOICES[name]
        return next((value for value in choices if str(value) == stored), choices[0])

    def set_option(self, name: str, value: str | float) -> None:
        """Store `value` for the option `name`, and emit `theme_changed` or `settings_changed`."""
        self.settings.setValue(name, str(value))
        (self.theme_changed if name == "theme" else self.settings_changed).emit()

    @property
    def recent_files(self) -> list[Path]:
        return [Path(line) for line in str(self.settings.value("recent", "")).splitlines()]

    def add_recent_file(self, path: Path) -> None:
        """Move `path` to the front of the recent files, keeping at most MAX_RECENT_FILES."""
        paths = list(dict.fromkeys([path.resolve(), *self.recent_files]))
        self.settings.setValue("recent", "\n".join(map(str, paths[:MAX_RECENT_FILES])))

    def clear_recent_files(self) -> None:
        self.settings.remove("recent")


def _load_models(
    choice: str, shipped: dict[str, SurvivalModel], progress: Progress
) -> tuple[dict[str, SurvivalModel], tuple[SurvivalModel, ...]]:
    """Return all shipped models and the models for `choice`, the latter with their kernels compiled."""
    from traumasurv.model.store import load_model
    from traumasurv.workflows.predict import predict_patient, select_models

    shipped = shipped or {name: load_model(name) for name in SHIPPED_MODELS}
    models = select_models(None if choice == ALL_POPULATIONS else choice, shipped)
    progress(0.5)
    predict_patient(models, {"age": 40})
    return shipped, models
