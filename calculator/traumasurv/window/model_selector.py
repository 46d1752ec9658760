"""The combo box that selects a shipped population or a model file."""

from PySide6.QtWidgets import QComboBox

from traumasurv.model.registry import POPULATIONS
from traumasurv.reports.patient import format_population
from traumasurv.window import dialogs
from traumasurv.window.session import ALL_POPULATIONS, Session


class ModelSelector(QComboBox):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setAccessibleName("Model")
        self.setToolTip("Pick the population that is most like your patients. The choice is remembered.")
        self.setPlaceholderText("Loading…")
        self.setFixedWidth(340)
        self.activated.connect(self._on_activated)
        session.models_changed.connect(self._populate_models)

    def ask_open_model(self) -> None:
        if path := dialogs.ask_open_path(self, "Open model", "Models (*.pkl)"):
            self._session.select_model(path)

    def _populate_models(self) -> None:
        session = self._session
        self.clear()
        self.addItem("Both populations" if len(POPULATIONS) == 2 else "All populations", ALL_POPULATIONS)
        for name, model in session.shipped_models.items():
            self.addItem(format_population(model.card), name)
        if session.model and session.model_choice not in session.shipped_models:
            title, name = format_population(session.model.card), session.model.card.name
            self.addItem(title if name in title else f"{title} ({name})", session.model_choice)
        self.addItem("Open a model file…")
        self.setCurrentIndex(self.findData(session.model_choice))

    def _on_activated(self, index: int) -> None:
        if index < self.count() - 1:
            self._session.select_model(self.itemData(index))
        else:
            self._populate_models()
            self.ask_open_model()
